"""Versions that differ within a node group."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ....module_utils._core.checks import finding
from ....module_utils._core.records import Finding
from ..versions import odd_ones_out, split_text, versions_of
from .subject import Peers


def _compare(what: str, parts: dict[tuple[str, str], str]) -> Iterator[Finding]:
    """`parts` has the version of each host and component."""
    usual, odd = odd_ones_out(parts)
    if usual is None and odd:
        by_host = {f"{host} ({part})" if part != what else host: version for (host, part), version in parts.items()}
        yield finding("drift.split", (), split_text(what, by_host), what)
    for host, part in odd if usual else ():
        owner = "Its" if part == what else f"{part}'s"
        yield finding("drift.version", host, f"{owner} {what} is {parts[host, part]}; its peers' is {usual}.", part)


def versions(hosts: Peers) -> Iterator[Finding]:
    found: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    for host in hosts:
        for what, part, version in versions_of(host.facts, host.rails):
            found[what][host.name, part] = version
    for what, parts in found.items():
        yield from _compare(what, parts)


def torch(hosts: Peers) -> Iterator[Finding]:
    yield from _compare("torch", {(host.name, "torch"): host.torch["version"] for host in hosts if host.torch})
    nccl = {host.name: version for host in hosts if host.torch and (version := host.torch.get("nccl"))}
    usual, odd = odd_ones_out(nccl)
    if usual is None and odd:  # a minority is named at the start, so as to keep it out of the traffic
        yield finding("drift.nccl_split", (), split_text("NCCL", nccl), "NCCL")


INSPECTIONS = (versions,)
