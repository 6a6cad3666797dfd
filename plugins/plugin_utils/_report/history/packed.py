"""Compact forms of what the history keeps of each run. A year of 400 hosts has millions of figures."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

HostPart = tuple[str, str]  # a host and its part


@cache
def shared(name: Any) -> Any:
    """The first equal object that was seen. Each report has its own copies of the same names."""
    return name


class ByPart:
    """A number for each part, in 16 bytes. A dict takes over 200."""

    def __init__(self, numbers: Mapping[HostPart, float]) -> None:
        self.parts: tuple[HostPart, ...] = tuple(map(shared, numbers))
        self.numbers = array("d", numbers.values())

    def __iter__(self) -> Iterator[tuple[HostPart, float]]:
        return zip(self.parts, self.numbers)


class Partners:
    """The hosts that each NIC was measured with."""

    def __init__(self, partners: Mapping[HostPart, set[str]]) -> None:
        self._nics: list[HostPart] = []
        self._hosts: list[str] = []
        for nic, hosts in partners.items():
            self._nics += [shared(nic)] * len(hosts)
            self._hosts += map(shared, hosts)

    def of(self, nics: set[HostPart]) -> dict[HostPart, set[str]]:
        found: dict[HostPart, set[str]] = {nic: set() for nic in nics}
        for nic, host in zip(self._nics, self._hosts):
            if nic in found:
                found[nic].add(host)
        return found
