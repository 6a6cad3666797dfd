"""The switch and port at the other end of each cable, from lldpd or from InfiniBand's management packets."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from .._core.facts import Neighbour, RdmaPort
from .tools import Tools


def runs_lldpd(tools: Tools) -> bool:
    return any((tools.root / folder / "lldpd.socket").exists() for folder in ("run", "run/lldpd"))


def read_lldp(tools: Tools) -> dict[str, Neighbour]:
    return parse_lldp(tools.output("lldpctl", "-f", "json0"))


def parse_lldp(output: str) -> dict[str, Neighbour]:
    """By interface. A NIC's firmware may speak LLDP too, so a neighbour without a name counts last."""
    found: dict[str, Neighbour] = {}
    entries = [entry for part in json.loads(output)["lldp"] for entry in part.get("interface", ())]
    for entry in sorted(entries, key=lambda entry: "name" in _first(entry, "chassis")):
        chassis, port = _first(entry, "chassis"), _first(entry, "port")
        switch = _first(chassis, "name").get("value") or _first(chassis, "id").get("value")
        identity, description = _first(port, "id"), _first(port, "descr").get("value")
        is_only_a_number = identity.get("type") == "mac" or identity.get("value", "").isdecimal()
        name = description if is_only_a_number and description and " " not in description else identity.get("value")
        if switch and name:
            found[entry["name"]] = Neighbour(switch=switch, port=name)
    return found


def _first(parent: dict[str, Any], name: str) -> dict[str, Any]:
    return dict(parent.get(name, [{}])[0])


def read_infiniband(tools: Tools, ports: Sequence[RdmaPort]) -> dict[str, Neighbour]:
    """By device:port. The question goes one hop, and needs no subnet manager."""
    found = {}
    for port in ports:
        via = ("smpquery", "-C", port["device"], "-P", str(port["port"]), "-D")
        answers = "\n".join(tools.output(*via, query, f"0,{port['port']}") for query in ("nodeinfo", "nodedesc"))
        fields = dict(re.findall(r"^([\w ]+):\.*(.*?)\s*$", answers, re.MULTILINE))
        if fields.get("NodeType") == "Switch":
            switch = _switch_name(fields.get("Node Description", "")) or fields["Guid"]
            found[f"{port['device']}:{port['port']}"] = Neighbour(switch=switch, port=fields["LocalPort"])
    return found


def _switch_name(description: str) -> str | None:
    if managed := re.match(r"MF[0-9];([^:]+):", description):
        return managed[1]
    return None if "Technologies" in description else description  # as they leave the factory, all have the same
