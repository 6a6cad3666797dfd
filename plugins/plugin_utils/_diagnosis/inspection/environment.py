"""The audit of what NCCL will really see: the profile, over the login environment, over its config files."""

from __future__ import annotations

import difflib
import ipaddress
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

from ....module_utils._core.checks import finding
from ....module_utils._core.facts import RdmaPort
from ....module_utils._core.rails import LEADS_NOWHERE, is_active, routable_gid, subnet
from ....module_utils._core.records import Finding
from ....module_utils._core.text import listing
from .nccl_names import KNOWN, NUMBERS
from .subject import Inspected, Peers

_C_INTEGER = re.compile(r"\s*[-+]?(0[xX][0-9a-fA-F]{1,16}|0[0-7]{0,20}|[1-9][0-9]{0,19})\s*")


@dataclass(frozen=True)
class _View:
    host: Inspected
    env: Mapping[str, str]
    sources: Mapping[str, str]
    peer: str | None  # another host's management address; None for a host that is alone

    def wrong(self, check: str, name: str, why: str) -> Finding:
        said = f"{name}={self.env[name]} (from {self.sources[name]})" if name in self.env else f"{name}, being unset,"
        return finding(check, self.host.name, f"{said} {why}", name)

    @cached_property
    def over_rdma(self) -> bool:
        return bool(self.host.ports and self.host.profile and self.host.profile.transport == "IB")

    @cached_property
    def chosen_ports(self) -> list[RdmaPort]:
        spec = self.env.get("NCCL_IB_HCA", "")
        ports = self.host.facts["rdma"] if self.over_rdma else []
        return [port for port in ports if is_active(port) and _selects(spec, port["device"], port["port"])]


def audit(hosts: Peers, *, alone: bool) -> Iterator[Finding]:
    addresses = {host.name: place["address"] for host in hosts[:2] if (place := host.facts["management"])}
    for host in hosts:
        peer = None if alone else next((at for name, at in addresses.items() if name != host.name), "")
        profile = host.profile
        if profile is None:
            continue
        own = [(item["source"], item["env"]) for item in reversed(host.facts["nccl_settings"])]
        # Unsetting a variable uncovers its value in a config file.
        kept = [
            (source, {name: value for name, value in env.items() if source[0] == "/" or name not in profile.unset})
            for source, env in own
        ]
        overrides = {name: value for name, value in profile.env.items() if name in host.settings.env}
        view = _view(host, [*kept, ("the profile", profile.env), ("preflight_env", overrides)], peer)
        yield from (item for check in _AUDITS for item in check(view))
        if not own:
            continue
        bare = _view(host, own, peer)
        for item in (item for check in _AUDITS for item in check(bare)):
            name = item.component or ""
            if item.severity == "fail" and name in bare.env and bare.env[name] != view.env.get(name):
                message = f"{item.message} The profile overrides it, but a job that does not use the profile will fail."
                yield replace(finding("env.overridden", host.name, message), component=name)


def _view(host: Inspected, layers: Sequence[tuple[str, Mapping[str, str]]], peer: str | None) -> _View:
    env = {name: value for __, layer in layers for name, value in layer.items()}
    return _View(host, env, {name: source for source, layer in layers for name in layer}, peer)


@lru_cache(maxsize=1024)
def _selects(spec: str, name: str, port: int | None = None) -> bool:
    """NCCL's list syntax: `^` excludes, and without `=` each entry is a prefix."""
    exact = spec.removeprefix("^").startswith("=")
    entries = [entry.split(":") for entry in spec.removeprefix("^").removeprefix("=").split(",") if entry]
    listed = not entries or any(
        (name == entry[0] if exact else name.startswith(entry[0])) and entry[1:2] in ([], [""], [str(port)])
        for entry in entries
    )
    return listed != spec.startswith("^")


@lru_cache(maxsize=256)
def c_integer(text: str) -> int | None:
    match = _C_INTEGER.fullmatch(text)
    return int(text, 16 if "x" in text.lower() else 8 if match[1][0] == "0" else 10) if match else None


def _nic_list(view: _View) -> Iterator[Finding]:
    facts, rails, chosen = view.host.facts, [port for __, port in view.host.ports], view.chosen_ports
    if not view.over_rdma:
        return
    routable = [port for port in rails if routable_gid(port) is not None]
    if chosen == rails == routable:
        return
    advice = "Use NCCL_IB_HCA==" + ",".join(f"{port['device']}:{port['port']}" for port in routable or rails) + "."
    extra = [port for port in chosen if port not in (routable or rails)]
    fabrics = {(port["link_layer"], subnet(facts, port)) for port in routable or rails if extra}
    foreign = [port["device"] for port in extra if (port["link_layer"], subnet(facts, port)) not in fabrics]
    unused = [port["device"] for port in rails if port not in chosen]
    if not chosen:
        yield view.wrong("env.hca", "NCCL_IB_HCA", f"matches no active port. {advice}")
    elif foreign:
        yield view.wrong("env.hca", "NCCL_IB_HCA", f"includes {listing(foreign)}, on another network. {advice}")
    elif extra or unused:
        why = f"also matches {listing(port['device'] for port in extra)}" if extra else f"leaves out {listing(unused)}"
        yield view.wrong("env.hca_inexact", "NCCL_IB_HCA", f"{why}. {advice}")


def _gid_index(view: _View) -> Iterator[Finding]:
    index = c_integer(view.env.get("NCCL_IB_GID_INDEX", "-1"))
    ports = [port for port in view.chosen_ports if port["link_layer"] == "Ethernet" and routable_gid(port) is not None]
    right = {routable_gid(port) for port in ports}
    if right == {index}:
        return
    for port in ports if index is not None and index >= 0 else ():
        entry = [entry for entry in port["gids"] if entry["index"] == index]
        if routable_gid({**port, "gids": entry}) is None:
            holds = "nothing" if not entry else "a link-local address" if entry[0]["type"] == "RoCE v2" else "RoCE v1"
            advice = (
                f"Use {min(filter(None, right), default=0)}, or leave"
                if len(right) == 1
                else "The rails differ, so leave"
            )
            why = f"holds {holds} on {port['device']}. {advice} it unset: NCCL finds the index by itself from 2.21."
            yield view.wrong("env.gid_index", "NCCL_IB_GID_INDEX", why)
            return


def _socket_interface(view: _View) -> Iterator[Finding]:
    facts, name = view.host.facts, "NCCL_SOCKET_IFNAME"
    usable = sorted(
        (item for item in facts["interfaces"] if item["up"] and item["addresses"]), key=lambda item: item["index"] or 0
    )
    specs = [view.env[name]] if len(view.env.get(name, "")) > 1 else ["ib", "^docker,lo,virbr", "docker", "lo"]
    chosen = next(
        filter(None, ([item["name"] for item in usable if _selects(spec, item["name"])] for spec in specs)), []
    )
    advice = f"Use {name}=={facts['management']['interface']}." if facts["management"] else ""
    management = facts["management"] and facts["management"]["interface"]
    stray = [each for each in chosen if LEADS_NOWHERE.match(each) and each != management]
    if not chosen:
        yield view.wrong("env.socket_interface", name, f"matches no interface that is up with an address. {advice}")
    elif view.peer is None:
        return
    elif chosen[0] in stray:
        yield view.wrong("env.socket_interface", name, f"picks {chosen[0]}, which leads to no other host. {advice}")
    elif stray:
        yield view.wrong("env.stray_interface", name, f"also matches {listing(stray)}. {advice}")
    elif view.peer and ":" not in view.peer:
        peer = ipaddress.ip_address(view.peer)
        ways = [route for route in facts["routes"] if peer in ipaddress.ip_network(route["network"])]
        taken = min(ways, key=lambda route: (-int(route["network"].partition("/")[2]), route["metric"]), default=None)
        if taken and taken["interface"] not in chosen and {**taken, "interface": chosen[0]} in ways:
            why = f"names {chosen[0]}, but the route to other hosts leaves by {taken['interface']}."
            yield view.wrong(
                "env.socket_interface", name, f"{why} Use {name}=={taken['interface']}, or mend the routes."
            )


def _gloo_interface(view: _View) -> Iterator[Finding]:
    facts, name = view.host.facts, "GLOO_SOCKET_IFNAME"
    usable = {item["name"] for item in facts["interfaces"] if item["addresses"]}
    advice = f"Use {name}={facts['management']['interface']}." if facts["management"] else ""
    unknown = set(filter(None, view.env.get(name, "").split(","))) - usable
    at_loopback = (facts["system"].get("hostname_address") or "").startswith(("127.", "::1"))
    if unknown:
        yield view.wrong("env.socket_interface", name, f"takes exact names, and {listing(unknown)} is none. {advice}")
    elif not view.env.get(name) and at_loopback and view.peer is not None:
        why = f"makes gloo advertise the hostname, which resolves to loopback. {advice}"
        yield view.wrong("env.socket_interface", name, why)


@cache
def _meant(name: str) -> str | None:
    """Plugins and images have variables of their own, so only a near miss is a mistake."""
    return next(iter(difflib.get_close_matches(name, KNOWN, n=1, cutoff=0.88)), None)


def _spelling(view: _View) -> Iterator[Finding]:
    for name, value in view.env.items():
        if name in NUMBERS and value and c_integer(value) is None:
            word = value.strip("\"' ").lower()
            use = {"true": "1", "yes": "1", "on": "1", "false": "0", "no": "0", "off": "0"}.get(word, word)
            read = re.match(r"\s*[0-9]{1,9}", value)
            why = f"is read as {int(read[0]) if read else 0}. Use {use if use.isdecimal() else 'a whole number'}."
            yield view.wrong("env.number", name, why)
        elif name not in KNOWN and name.startswith(("NCCL_", "export ")) and (meant := _meant(name.split()[-1])):
            yield finding(
                "env.unknown", view.host.name, f"NCCL ignores '{name}' (from {view.sources[name]}). Use {meant}.", name
            )


def _fabric(view: _View) -> Iterator[Finding]:
    env, host = view.env, view.host
    if not view.over_rdma or view.peer is None:
        return
    for name, off in (
        ("NCCL_IB_DISABLE", c_integer(env.get("NCCL_IB_DISABLE", "0"))),
        ("NCCL_NET", env.get("NCCL_NET", "").lower() == "socket"),
    ):
        if off:
            yield view.wrong("env.transport", name, "turns RDMA off. Unset it, or set preflight_profile=tcp.")
    timeout = c_integer(env.get("NCCL_IB_TIMEOUT", "20"))
    if timeout is not None and not 0 < timeout <= 24:
        yield view.wrong(
            "env.ib_timeout", "NCCL_IB_TIMEOUT", "waits a quarter of an hour or more for a dead link. Use 20."
        )
    no_relay = c_integer(env.get("NCCL_PXN_DISABLE", "1" if host.gpu_vendor == "amd" else "0"))
    if no_relay and host.gpu_vendor and _rails_are_islands(host):
        why = "lets a NIC connect to another rail, but the rails' subnets have no routes to each other. Use 0."
        yield view.wrong("env.cross_rail", "NCCL_PXN_DISABLE", why)


def _rails_are_islands(host: Inspected) -> bool:
    """Whether they lie in several subnets, with no route to any other."""
    ethernet = [port for __, port in host.ports if port["link_layer"] == "Ethernet"]
    own = {network for port in ethernet if (network := subnet(host.facts, port))}
    netdevs = {port["netdev"] for __, port in host.ports}
    routes = (*host.facts["routes"], *host.facts.get("source_routes", ()))
    reached = {route["network"] for route in routes if route["interface"] in netdevs}
    return len(own) > 1 and reached <= own


_AUDITS = (_nic_list, _gid_index, _socket_interface, _gloo_interface, _spelling, _fabric)
