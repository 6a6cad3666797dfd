"""The lossless settings of RoCE ports, from each vendor's reader."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Callable

from .._core.errors import PreflightError
from .._core.facts import Qos, RdmaPort
from .._core.lossless import priorities_text
from .._core.vendors.known import vendor_of
from . import sysfs
from .tools import Tools


@dataclass(frozen=True)
class _Port:
    facts: RdmaPort
    interface: str
    tools: Tools
    outputs: dict[tuple[str, ...], str]

    def file(self, path: str) -> str | None:
        return sysfs.text(self.tools.root / path)

    def has_tool(self, name: str) -> bool:
        return self.tools.find(name) is not None

    def output(self, *command: str) -> str:
        if command not in self.outputs:
            self.outputs[command] = self.tools.output(*command)
        return self.outputs[command]

    def kernels_qos(self) -> Qos:
        """A driver trusts the DSCP from the moment that one has an entry."""
        pfc = self.output("dcb", "pfc", "show", "dev", self.interface)
        if "prio-pfc" not in pfc:
            raise PreflightError("dcb shows no PFC settings")
        table = re.search(r"^dscp-prio .*", self.output("dcb", "-N", "app", "show", "dev", self.interface), re.M)
        by_dscp = {
            int(dscp): int(to) for dscp, to in re.findall(r"\b([0-9]{1,2}):([0-7])\b", table[0] if table else "")
        }
        return Qos(
            pfc=[int(priority) for priority in re.findall(r"\b([0-7]):on\b", pfc)],
            trust="dscp" if by_dscp else "pcp",
            priorities=priorities_text(by_dscp),
        )


def read_qos(tools: Tools, ports: Sequence[tuple[RdmaPort, str]], complain: Callable[[str], None]) -> dict[str, Qos]:
    """Of ports with their interfaces. One that cannot be read does not hide the others."""
    found: dict[str, Qos] = {}
    outputs: dict[tuple[str, ...], str] = {}
    for port, interface in ports:
        reader = vendor_of(port["vendor_id"]).read_qos
        try:
            if reader:
                found[f"{port['device']}:{port['port']}"] = reader(_Port(port, interface, tools, outputs))
        except PreflightError as error:
            complain(str(error))
    return found
