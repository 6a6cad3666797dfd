"""The `rdma` test writes from the host's memory, with a program of the host's own. Neither may fail a sound rail."""

import sys
from collections import Counter
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import Group, Member, Rail
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.vendors import amazon
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.judge import verdicts_from

from simulation import Fabric, make_group, simulate
from unit.diagnosis.search.test_every_benchmark import FULL, judged
from unit.diagnosis.search.test_gpu_clusters import Scaled
from unit.real_runners import run_group

ON_A_P5 = 14.2 / 46  # the GB/s of its PCIe 4 x8 uplink, as a share of the simulator's healthy NIC


class NarrowUplinks(Fabric):
    """Only what comes from the host's memory crosses them."""

    def __init__(self, rails):
        super().__init__()
        self._rails = rails

    def measure(self, trial, *rest):
        records = super().measure(trial, *rest)
        if trial.test != "rdma" or trial.rail not in self._rails:
            return records
        return [replace(item, busbw_gb_per_s=min(item.busbw_gb_per_s, 14.2)) for item in records]


@pytest.mark.parametrize("narrow", [("r0", "r1", "r2", "r3"), ("r1",)])
def test_a_narrow_way_to_the_hosts_memory_costs_no_finding_and_no_test(narrow):
    group = make_group(4, 4, gpus=True)
    result, wide = simulate(group, NarrowUplinks(narrow), **FULL), simulate(group, Fabric(), **FULL)
    assert result.findings == []
    assert {item.test for item in result.measurements} == {item.test for item in wide.measurements}
    assert len(result.rounds) <= len(wide.rounds) + 1


def test_rails_that_are_as_slow_for_a_job_still_fail():
    fabric = Scaled(rdma=ON_A_P5, rail=ON_A_P5, allreduce=lambda hosts: 1 if hosts == 1 else ON_A_P5)
    result = simulate(make_group(4, 4, gpus=True), fabric, tests=("rdma", "rail", "allreduce"))
    assert [(check, rail) for check, rail, *_ in result.failures] == [("rail.failed", f"r{n}") for n in range(4)]


def test_by_itself_it_warns_of_rails_that_are_all_slow_and_fails_one_that_lags():
    group = make_group(4, 4, gpus=True)
    findings = simulate(group, Scaled(rdma=ON_A_P5), tests=("rdma",)).findings
    assert {(item.check, item.severity) for item in findings} == {("rail.below_rate", "warn")}
    assert "PCIe" in findings[0].message
    assert [each[:2] for each in simulate(group, NarrowUplinks(["r1"]), tests=("rdma",)).failures] == [
        ("rail.failed", "r1")
    ]


def test_it_does_not_vouch_for_a_nic_at_a_speed_that_it_cannot_reach():
    fabric = NarrowUplinks(["r0", "r1"]).set_nic("h2", "r1", 0.5)
    result = simulate(make_group(4, gpus=True), fabric, tests=("rdma", "rail"))
    assert result.failures == [("rail.slow", "r1", "h2")]
    assert "ib_write_bw passes" not in result.findings[0].message


# The refusals are those of perftest's src/perftest_parameters.c and src/perftest_communication.c.
_PROGRAM = """#!{python} -IS
import socket, sys
{before_any_option}
if "-V" in sys.argv:
    print("Version: 6.22")
    sys.exit(1)
port = int(sys.argv[sys.argv.index("-p") + 1])
if sys.argv[-1] == "127.0.0.1":
    socket.create_connection(("127.0.0.1", port))
else:
    socket.create_server(("127.0.0.1", port)).accept()
{once_connected}
print(" #bytes #iterations BW peak[MB/sec] BW average[MB/sec] MsgRate[Mpps]\\n 65536 1000 0.00 11500.00 0.18 ")
"""
BUILDS = {
    "fit": ("", ""),
    "before 23.07": ('sys.exit(" SRD connection only possible in SEND/READ verbs")', ""),
    "without libefa": ('sys.exit(" SRD not detected in libibverbs")', ""),
    "on an old rdma-core": ("", 'sys.exit("SRD connection not possible in WRITE verb")'),
    "absent from the container": None,
}


def on_efa(folder, builds):
    rails = (Rail("efa0", "efa0", device="efa0", rate_gbps=100),)
    members, by_host = [], {}
    for number, build in enumerate(builds, 1):
        members.append(Member(f"h{number}", rails=rails, perftest=True))
        home = folder / f"h{number}"
        home.mkdir()
        by_host[home.name] = {"vendor": amazon.VENDOR.pci_id, "env": {"PATH": str(home)}}
        if BUILDS[build]:
            before, connected = BUILDS[build]
            text = _PROGRAM.format(python=sys.executable, before_any_option=before, once_connected=connected)
            (home / "ib_write_bw").write_text(text)
            (home / "ib_write_bw").chmod(0o755)
    group = Group("g", tuple(members))
    return group, run_group(folder, group, {"tests": ["rdma"]}, by_host).measurements


@pytest.mark.parametrize("build", list(BUILDS)[1:])
def test_a_perftest_that_cannot_write_is_a_missing_one(tmp_path, build):
    group, measured = on_efa(tmp_path, ["fit", build, "fit"])
    assert not any(item.failed for item in measured)
    result = judged(group, measured, tests=("rdma",))
    assert verdicts_from(result.findings) == {"h2": "untested"}
    assert "perftest" in result.findings[0].message


def test_full_goes_on_where_no_perftest_can_write(tmp_path):
    efa, measured = on_efa(tmp_path, ["before 23.07"] * 2)
    assert [(item.status, item.hosts) for item in measured] == [("skipped", ("h1",)), ("skipped", ("h2",))]
    without = replace(efa, members=tuple(replace(member, perftest=False) for member in efa.members))
    result = judged(efa, measured + simulate(without, Fabric(), **FULL).measurements, **FULL)
    assert result.findings == []
    assert "SRD connection only possible in SEND/READ verbs" in result.not_run["h1"]["rdma"]


def test_two_nics_under_one_root_port_take_turns_with_the_hosts_memory():
    group = make_group(6, 4, gpus=True)
    rails = tuple(replace(rail, root_port=f"port{index // 2}") for index, rail in enumerate(group.members[0].rails))
    group = replace(group, members=tuple(replace(member, rails=rails) for member in group.members))
    result = simulate(group, Fabric().set_nic("h2", "r1", 0.5), tests=("rdma", "rail"))
    assert result.failures == [("rail.slow", "r1", "h2")]
    at_once = {"rdma": 0, "rail": 0}
    for trials in result.rounds:
        used = Counter((host, group.members[0].rail(each.rail).root_port) for each in trials for host in each.hosts)
        at_once[trials[0].test] = max(at_once[trials[0].test], *used.values())
    assert at_once == {"rdma": 1, "rail": 2}
