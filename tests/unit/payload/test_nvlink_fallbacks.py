"""Which test runs count as an NVLink domain's fallback to the NICs."""

import asyncio
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.job import Hardware
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Group, Member, Trial
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.settings import whole_settings
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.reachability import (
    tell_of_nvlink_domains,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.host import traffic_evidence
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.host.questions import Questions

# As src/transport/net.cc and p2p.cc of NCCL print them.
BY_NIC = "t1:7:9 [0] NCCL INFO Channel 00/0 : 3[3] -> 4[0] [send] via NET/IB/3/GDRDMA\n"
BY_NVLINK = "t1:7:9 [0] NCCL INFO Channel 00/0 : 3[3] -> 4[0] via P2P/MNNVL\n"
RACKS = {"h1": "a", "h2": "a", "h3": "b", "h4": "b"}


@pytest.mark.parametrize(
    ("hosts", "rail", "log", "fallbacks"),
    [
        pytest.param(("h1", "h2"), None, BY_NIC, 1, id="within the rack"),
        pytest.param(("h1", "h2"), None, BY_NVLINK, 0, id="over NVLink"),
        pytest.param(("h1", "h2", "h3"), None, BY_NIC, 0, id="across racks"),
        pytest.param(("h1", "h2"), "r0", BY_NIC, 0, id="the test of a rail"),
    ],
)
def test_only_a_collective_within_the_domain_must_stay_off_the_nics(tmp_path, monkeypatch, hosts, rail, log, fallbacks):
    (tmp_path / "log").write_text(log)
    monkeypatch.setattr(traffic_evidence, "nccl_log", lambda worker: tmp_path / "log")
    job = SimpleNamespace(member=Member("h1"), secret="", hardware=Hardware("", (), {}, {}, (), None))
    job.launch, job.folder = SimpleNamespace(resumes=None), tmp_path
    evidence = traffic_evidence.TrafficEvidence(job)
    questions = Questions(job, whole_settings({}, {}), None, evidence, None)

    async def ask(kind, details):
        await questions.answer({"kind": kind, **details["h1"]})

    group = Group("g", tuple(Member(name, nvlink_domain=rack) for name, rack in RACKS.items()))
    asyncio.run(tell_of_nvlink_domains(SimpleNamespace(ready=set(RACKS), ask=ask), group))
    evidence.read_log(0, Trial("allreduce", hosts, (16,), rail))
    assert evidence.after(5)["nccl"]["domain_fallbacks"] == fallbacks
