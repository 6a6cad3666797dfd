"""What a check is, and the usual kinds."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Flag, auto


class Trait(Flag):
    """What the judge and a retest must know of a check that fails a host.

    Without OWN_EVIDENCE or COMPARES, its finding counts against a host only where a peer is seen to be free of it.
    """

    NONE = 0
    OWN_EVIDENCE = auto()  # the hardware itself reports an error, which holds on however many hosts
    COMPARES = auto()  # the check itself compares hosts, and makes a top-level finding where all of them fail
    NEEDS_NO_PEER = auto()  # it judges a host by itself; any other check may be silent for lack of a peer
    BY_MAJORITY = auto()  # it goes by what most hosts have, and one peer cannot outvote a host
    FROM_GPU_DRIVER = auto()  # a peer whose driver gave no readings was not checked
    LEFT_BY_A_JOB = auto()  # a peer whose processes could not be read was not checked
    OF_ONE_MOUNT = auto()  # its component is a mount point, which only some peers may have
    VARIES_BY_BUILD = auto()  # another model of server may differ in this by design


@dataclass(frozen=True)
class Check:
    severity: str
    verdict: str | None  # for the hosts that it names
    meaning: str
    remedy: str
    shared: bool = False  # about a link, switch, rail or setting rather than one host
    skippable: bool = False
    on_all_hosts: str | None = None  # the remedy where every host has it, and the usual one would mislead
    for_network_owner: bool = False  # about switches or paths; it is shared, and never makes a host bad
    reboot: bool = False  # its remedy is a reset or a reboot, so the repair playbook may reboot the host
    traits: Trait = Trait.NONE
    probes: tuple[str, ...] = ()  # those that it reads and that may be unable to run, as without root


def bad(
    meaning: str,
    remedy: str,
    on_all_hosts: str | None = None,
    *,
    reboot: bool = False,
    traits: Trait = Trait.NONE,
    probes: tuple[str, ...] = (),
) -> Check:
    return Check(
        "fail",
        "bad",
        meaning,
        remedy,
        skippable=True,
        on_all_hosts=on_all_hosts,
        reboot=reboot,
        traits=traits,
        probes=probes,
    )


def warn(meaning: str, remedy: str) -> Check:
    return Check("warn", None, meaning, remedy, skippable=True)


def shared(severity: str, verdict: str | None, meaning: str, remedy: str) -> Check:
    return Check(severity, verdict, meaning, remedy, shared=True, skippable=True)


def network(severity: str, verdict: str | None, meaning: str, remedy: str) -> Check:
    return Check(severity, verdict, meaning, remedy, shared=True, for_network_owner=True)


def setting(severity: str, meaning: str) -> Check:
    remedy = "Correct the setting where it comes from, or override it in preflight_env."
    return shared(severity, "untested" if severity == "fail" else None, meaning, remedy)
