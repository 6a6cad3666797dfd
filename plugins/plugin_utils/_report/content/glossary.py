"""The tests and words of an output, explained in that output."""

from __future__ import annotations

from collections.abc import Collection

from ....module_utils._core.checks import CHECKS
from ....module_utils._core.soak import SOAK
from ....module_utils._core.suite import SPECS
from .table import Table

RAIL = "A rail is one NIC position across all hosts, such as every host's first NIC, with the switches between them."
PEERS = "A part's peers are the same part in the other hosts of its group. Their speed is the expected speed."
_SOAK = "All GPUs and NICs run under full load for a set time, to show faults that come with heat or time."
_PAYLOAD = "A payload: a test program that the user supplied."
_WORDS = {
    "good": "The host passed every test that ran on it. The report lists what did not run.",
    "bad": "The fault is in this host. Take it out of service.",
    "suspect": "The host took part in a failure that may lie elsewhere. Correct the cause, and test it again.",
    "untested": "The host has no complete result, for example because it was busy.",
    "unreachable": "The host did not answer.",
    "level": "How much is tested. Level inspect sends no traffic, quick runs the main tests, and full runs all.",
    "group": "Hosts with the same hardware or the same preflight_group. They are tested and compared together.",
    "rail": RAIL,
    "leaf": "The switch that a NIC is cabled to. Its uplinks lead to the spine switches, which connect the leaves.",
    "ECMP": "Routing that spreads connections over the uplinks by a hash. Some then share an uplink by chance.",
    "rank": "One process of a collective operation. There is usually one for each GPU.",
    "collective": "An operation in which several ranks exchange data. On “1 host”, they are that host's own ranks.",
    "peers": PEERS,
    "threshold": "The worst result that passes. A result beyond it is measured again before a host is marked as bad.",
    "round": "One batch of tests that run at the same time. Rounds are numbered in order.",
    "bus bandwidth": "The speed of a collective as nccl-tests defines it. It can be compared with the links' speed.",
    "Gb/s, GB/s": "A NIC's speed is in gigabits a second, and a collective's in gigabytes a second. 1 GB/s is 8 Gb/s.",
    "NCCL, RCCL": "The GPUs' communication library. RCCL is AMD's version, and reads the same NCCL_* variables.",
    "waived": "The user has chosen to allow this finding, so it changes no verdict.",
}


def check_meanings(checks: Collection[str]) -> Table:
    """For an output that names checks without their findings."""
    rows = [(check, CHECKS[check].meaning) for check in sorted(checks)]
    return Table("What the faults mean", "", ("Check", "Meaning"), rows)


def glossary(tests: Collection[str]) -> list[Table]:
    """`tests` are those that the output names."""
    rows = [(name, spec.meaning) for name, spec in SPECS.items() if name in tests and spec.meaning]
    rows += [(name, _PAYLOAD) for name in sorted(tests) if name not in SPECS and name != SOAK]
    if SOAK in tests:
        rows.append((SOAK, _SOAK))
    words = Table("What the words mean", "", ("Word", "Meaning"), list(_WORDS.items()))
    if not rows:
        return [words]
    return [Table("What the tests do", "", ("Test", "What it does"), rows), words]
