"""The ways in which real RCCL fails on AINIC, and what we must say of each.

tests/integration/test_rccl_failures.py causes them, and test_rccl_logs.py reads the copies in rccl_lab. Each is a rail
trial of h1 and h2.
"""

import re
from dataclasses import asdict, dataclass
from pathlib import Path

from ansible_collections.gpufleet.preflight.plugins.module_utils._core import nccl_errors
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.nccl_log import LogDigest
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage.evidence import Evidence
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._triage.gathering import gather

from unit.hosts import report_of

FIXTURES = Path(__file__).parent / "rccl_lab"
HOSTS = ("h1", "h2")


@dataclass(frozen=True)
class Failure:
    reason: str  # words of RCCL's, or ours
    remedy: str
    hosts: tuple[str, ...] = HOSTS  # those that give the reason


FAILURES = {
    "no-libionic": Failure("Failed to open libionic", "libionic.so.1"),
    "no-libionic-on-one-host": Failure("Failed to open libionic", "libionic.so.1", ("h2",)),
    "conf-file-alone": Failure("HSA_NO_SCRATCH_RECLAIM=1 must be set", "Export HSA_NO_SCRATCH_RECLAIM=1", ("h1",)),
    "plugin-none": Failure("generic network IB", "Unset NCCL_NET_PLUGIN"),
    "plugin-absent": Failure("generic network IB", "Unset NCCL_NET_PLUGIN"),
    "empty-gid-slot": Failure("ibv_modify_qp failed", "NCCL_IB_GID_INDEX"),
    "no-such-nic": Failure("No device found", "NCCL_IB_HCA"),
}


@dataclass(frozen=True)
class Output:
    """Of one rank."""

    log: str
    error: str | None  # as torch raises it

    @classmethod
    def stored(cls, name, host):
        error = FIXTURES / f"{name}.{host}.error"
        return cls((FIXTURES / f"{name}.{host}.log").read_text(), error.read_text() if error.exists() else None)


def stored(name):
    return {host: Output.stored(name, host) for host in HOSTS}


def said_by_a_run(outputs, facts):
    """Each host, message and remedy, from the trial's errors and from the logs."""
    said, after = [], {}
    for host, output in outputs.items():
        digest = LogDigest()
        digest.read(output.log, between_hosts=True)
        after[host] = {"nccl": asdict(digest)}
        if output.error:
            error = nccl_errors.from_torch(output.error)
            error = nccl_errors.with_reason_from_log(error, output.log, plugin_wanted=False)
            cause = nccl_errors.cause_of(error)  # a rank that only saw its peer leave has none
            said.append((host, error, cause.remedy if cause else ""))
    report = report_of(facts, after=after)
    named = [(host, item) for item in report["findings"] for host in item["hosts"]]
    named += [(name, item) for name, host in report["hosts"].items() for item in host["findings"]]
    said += [(host, item["message"], item["remedy"]) for host, item in named if item["check"].startswith("nccl.")]
    return said


def said_by_triage(outputs, folder):
    path = folder / "job.out"
    path.write_text("".join(output.log + (output.error or "") for output in outputs.values()))
    evidence = Evidence(None)
    gather([path], evidence)
    reasons = evidence.reasons.found(evidence.placement.name_of)
    return [(host, reason.text, reason.remedy) for reason in reasons for host in reason.hosts]


def assert_named(failure, said):
    hosts = {host for host, message, remedy in said if failure.reason in message and failure.remedy in remedy}
    assert hosts == set(failure.hosts), said
    assert [message for __, message, __ in said if re.search("iommu|successfully", message)] == []
