"""A host's variables as NCCL will read them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from ....module_utils._core.checks import finding
from ....module_utils._core.facts import RdmaPort
from ....module_utils._core.rails import is_active
from ....module_utils._core.records import Finding
from .subject import Inspected

_C_INTEGER = re.compile(r"\s*[-+]?(0[xX][0-9a-fA-F]{1,16}|0[0-7]{0,20}|[1-9][0-9]{0,19})\s*")

Layer = tuple[str, Mapping[str, str]]  # where the variables come from, and their values


@dataclass(frozen=True)
class View:
    """The variables that hold once all layers are applied, and where each came from."""

    host: Inspected
    env: Mapping[str, str]
    sources: Mapping[str, str]
    peer: str | None  # another host's management address; None for a host that is alone

    @classmethod
    def through(cls, layers: Sequence[Layer], host: Inspected, peer: str | None) -> View:
        """A later layer wins."""
        env: dict[str, str] = {}
        sources: dict[str, str] = {}
        for source, variables in layers:
            env.update(variables)
            sources.update(dict.fromkeys(variables, source))
        return cls(host, env, sources, peer)

    def wrong(self, check: str, name: str, why: str) -> Finding:
        said = f"{name}={self.env[name]} (from {self.sources[name]})" if name in self.env else f"{name}, being unset,"
        return finding(check, self.host.name, f"{said} {why}", name)

    @cached_property
    def over_rdma(self) -> bool:
        return bool(self.host.ports and self.host.profile and self.host.profile.transport == "IB")

    @cached_property
    def chosen_ports(self) -> list[RdmaPort]:
        if not self.over_rdma:
            return []
        spec = self.env.get("NCCL_IB_HCA", "")
        active = filter(is_active, self.host.facts["rdma"])
        return [port for port in active if selects(spec, port["device"], port["port"])]


@lru_cache(maxsize=1024)
def selects(spec: str, name: str, port: int | None = None) -> bool:
    """NCCL's list syntax: `^` excludes, and without `=` each entry is a prefix."""
    exact = spec.removeprefix("^").startswith("=")
    entries = [entry for entry in spec.removeprefix("^").removeprefix("=").split(",") if entry]
    listed = not entries
    for entry in entries:
        device, its_port = f"{entry}:".split(":")[:2]
        is_the_device = name == device if exact else name.startswith(device)
        if is_the_device and its_port in ("", str(port)):
            listed = True
    return listed != spec.startswith("^")


@lru_cache(maxsize=256)
def c_integer(text: str) -> int | None:
    match = _C_INTEGER.fullmatch(text)
    if not match:
        return None
    if "x" in text.lower():
        return int(text, 16)
    return int(text, 8 if match[1].startswith("0") else 10)
