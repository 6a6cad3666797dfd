"""What a check is, and the usual kinds."""

from __future__ import annotations

from dataclasses import dataclass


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


def bad(meaning: str, remedy: str, on_all_hosts: str | None = None, *, reboot: bool = False) -> Check:
    return Check("fail", "bad", meaning, remedy, skippable=True, on_all_hosts=on_all_hosts, reboot=reboot)


def warn(meaning: str, remedy: str) -> Check:
    return Check("warn", None, meaning, remedy, skippable=True)


def shared(severity: str, verdict: str | None, meaning: str, remedy: str) -> Check:
    return Check(severity, verdict, meaning, remedy, shared=True, skippable=True)


def network(severity: str, verdict: str | None, meaning: str, remedy: str) -> Check:
    return Check(severity, verdict, meaning, remedy, shared=True, for_network_owner=True)


def setting(severity: str, meaning: str) -> Check:
    remedy = "Correct the setting where it comes from, or override it in preflight_env."
    return shared(severity, "untested" if severity == "fail" else None, meaning, remedy)
