"""RDMA rails, against their peers and their own limits."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Callable

from ....module_utils._core.checks import finding
from ....module_utils._core.facts import RdmaPort
from ....module_utils._core.rails import every_nic, model_of, routable_gid, subnet
from ....module_utils._core.records import Finding, Rail
from ....module_utils._core.text import counted, figure, listing
from ..votes import due, majority, most_common
from . import vendor_checks
from .subject import Inspected, Peers, each_host

Nic = tuple[Inspected, Rail, RdmaPort]
_ROCE_HEADERS_BYTES = 96


def _by_rail(hosts: Peers, link_layer: str | None = None) -> list[list[Nic]]:
    rails = defaultdict(list)
    for host in hosts:
        for rail, port in host.ports:
            if link_layer in (None, port["link_layer"]):
                rails[rail.label].append((host, rail, port))
    return list(rails.values())


def _below_peers(hosts: Peers, value: Callable[[RdmaPort], float | None]) -> Iterator[tuple[Nic, RdmaPort]]:
    """Each NIC that falls short, with a typical peer. A rail that is lower on every host is so by design."""
    rails = [[(known, nic) for nic in rail if (known := value(nic[2]))] for rail in _by_rail(hosts)]
    by_model = defaultdict(list)
    for rail in rails:
        for known, nic in rail:
            by_model[nic[2]["device_id"]].append(known)
    usual = {model: most_common(values) for model, values in by_model.items()}
    example = {known: nic[2] for rail in rails for known, nic in rail}
    for rail in filter(None, rails):
        values = [known for known, __ in rail]
        due_by_model = {model: due(values, of_model, alone=len(hosts) == 1) for model, of_model in usual.items()}
        for known, nic in rail:
            wanted = due_by_model[nic[2]["device_id"]]
            if known < wanted:
                yield nic, example[wanted]


def rate(hosts: Peers) -> Iterator[Finding]:
    for (host, rail, port), peer in _below_peers(hosts, lambda port: port["rate_gbps"]):
        own, usual = (figure(each["rate_gbps"] or 0) for each in (port, peer))
        yield finding("rdma.rate", host.name, f"{rail.name} links at {own} Gb/s; its peers at {usual}.", rail.name)


def _pcie_gbps(port: RdmaPort) -> float | None:
    return port["pcie"]["speed_gts"] * port["pcie"]["width"] if port["pcie"] else None


def _pcie_text(port: RdmaPort) -> str:
    return f"{port['pcie']['speed_gts']:g} GT/s x{port['pcie']['width']}" if port["pcie"] else ""


def pcie(hosts: Peers) -> Iterator[Finding]:
    named = set()
    for (host, rail, port), peer in _below_peers(hosts, _pcie_gbps):
        named.add((host.name, rail.name))
        where = f" at {port['pcie']['at']}" if port["pcie"] else ""
        message = f"The PCIe link of {rail.name} is {_pcie_text(port)}{where}; its peers' is {_pcie_text(peer)}."
        yield finding("rdma.pcie", host.name, message, rail.name)
    for host, rail, port in (nic for across in _by_rail(hosts) for nic in across):
        if (host.name, rail.name) not in named and 0 < (_pcie_gbps(port) or 0) < (port["rate_gbps"] or 0):
            message = f"A PCIe link of {_pcie_text(port)} cannot carry {figure(port['rate_gbps'] or 0)} Gb/s."
            yield finding("rdma.pcie_limit", host.name, message, rail.name)


def mtu(hosts: Peers) -> Iterator[Finding]:
    """Verbs knows only powers of two up to 4096, so 9000 beside 9216 does no harm."""
    for across in _by_rail(hosts, "Ethernet"):
        sizes = {
            (host.name, rail.name): size
            for host, rail, port in across
            for item in host.facts["interfaces"]
            if item["name"] == port["netdev"] and (size := item["mtu"])
        }
        steps = {
            nic: min(4096, 2 ** max(1, size - _ROCE_HEADERS_BYTES).bit_length() // 2) for nic, size in sizes.items()
        }
        usual = majority(steps.values())
        if usual is None and steps:
            seen = listing(f"{size} on {host}" for (host, __), size in sizes.items())
            label = across[0][1].label
            yield finding("rdma.mtu_split", (host for host, __ in sizes), f"The MTU of {label} is {seen}.", label)
        peers = usual and most_common(sizes[other] for other in steps if steps[other] == usual)
        for (name, nic), step in steps.items() if usual else ():
            if step != usual:
                yield finding("rdma.mtu", name, f"{nic} has an MTU of {sizes[name, nic]}; its peers {peers}.", nic)


def gids(hosts: Peers) -> Iterator[Finding]:
    for across in _by_rail(hosts, "Ethernet"):
        lacking = [nic for nic in across if routable_gid(nic[2]) is None]
        for host, rail, port in lacking:
            if len(lacking) < len(across):
                message = (
                    f"{rail.name} has no routable RoCE v2 GID, as its peers have: {port['netdev']} lacks an address."
                )
                yield finding("rdma.gid", host.name, message, rail.name)
            else:
                message = f"{rail.label} has no routable RoCE v2 GID on any host, so it cannot cross a router."
                yield finding("rdma.link_local", host.name, message, rail.label)


def subnets(hosts: Peers) -> Iterator[Finding]:
    """A NIC that is alone in its subnet. A subnet that several share is another leaf's, on a routed fabric."""
    alone, with_the_rest = [], set()
    for across in _by_rail(hosts):
        own = [(host, rail, network) for host, rail, port in across if (network := subnet(host.facts, port))]
        counts = Counter(network for *__, network in own)
        usual = majority(counts.elements())  # with a subnet for each link, there is none
        for host, rail, network in own if usual else ():
            if network == usual:
                with_the_rest.add(host.name)
            elif counts[network] == 1:
                alone.append((host.name, rail.name, f"{rail.name} is in {network}; its peers in {usual}."))
    # With no rail in a usual subnet, a host is most likely the only one on its leaf.
    yield from (finding("rdma.subnet", name, message, nic) for name, nic, message in alone if name in with_the_rest)


@each_host
def verbs(host: Inspected) -> Iterator[Finding]:
    # Under preflight_launcher the container's library counts, and the runner asks it.
    seen = None if host.settings.launcher else host.facts["verbs"]
    check = "setup.pod" if host.is_a_pod else "rdma.verbs"
    for rail, port in () if "rdma.verbs" in host.settings.skip_checks else host.ports:
        if not port["verbs_device"]:
            message = f"{rail.name} has no device under /dev/infiniband, so NCCL cannot see it."
            yield finding(check, host.name, message, rail.name)
        elif seen is not None and port["device"] not in seen:
            message = f"sysfs shows {rail.name}, but ibv_devices does not: no provider library fits its driver."
            yield finding(check, host.name, message, rail.name)


def left_out(hosts: Peers) -> Iterator[Finding]:
    """A port that is down on every host, or on the only one, is not discovered as a rail."""
    usual = most_common(len(host.facts["gpus"]) for host in hosts)
    for host in hosts:
        if len(host.facts["gpus"]) >= usual:  # a GPU that is gone is named by its own check
            yield from _left_out(host, alone=len(hosts) == 1)


def _may_be_rails(host: Inspected) -> list[Rail]:
    """The other ports of the rails' model, and those of any model of which each GPU has one."""
    names, rails_model = {rail.name for rail in host.rails}, model_of(host.facts, host.ports[0][0])
    others = [nic for nic in every_nic(host.facts) if nic.device and nic.name not in names]
    counts = Counter(model_of(host.facts, nic) for nic in others)
    models = {rails_model, *(model for model, count in counts.items() if count >= len(host.facts["gpus"]))}
    return [nic for nic in others if model_of(host.facts, nic) in models]


def _left_out(host: Inspected, *, alone: bool) -> Iterator[Finding]:
    gpus, rails = len(host.facts["gpus"]), len(host.rails)
    is_declared = host.settings.rails or host.settings.expect.get("rails") == rails
    if is_declared or not host.ports:
        return
    if rails >= gpus and not _is_uneven(rails, gpus):
        return
    others, counts = _may_be_rails(host), f"{counted(rails, 'rail')} for {gpus} GPUs"
    down = [nic for nic in others if not nic.up]
    if _lacks_a_few(rails, gpus, down) or (not alone and _lacks_them_all(host, down)):
        message = f"{counts}, with {listing(nic.name for nic in down)} down. If that is meant, set preflight_rails."
        yield finding("rail.failed", host.name, message, down[0].name)
    elif others:
        message = f"{counts}. Not tested, being down, slower or far from the GPUs: "
        yield finding("rail.uneven", host.name, f"{message}{listing(nic.name for nic in others)}.")


def _is_uneven(rails: int, gpus: int) -> bool:
    return gpus % rails != 0 and rails % gpus != 0


def _lacks_a_few(rails: int, gpus: int, down: list[Rail]) -> bool:
    """Half of the ports may be uncabled by design, but nobody builds seven rails for eight GPUs."""
    return _is_uneven(rails, gpus) and rails < gpus <= rails + len(down)


def _lacks_them_all(host: Inspected, down: list[Rail]) -> bool:
    """Nobody gives each GPU of a cluster a fast NIC, and then trains over the front-end ports."""
    rails_model = model_of(host.facts, host.ports[0][0])
    unused = [nic for nic in down if model_of(host.facts, nic) != rails_model]
    return len(host.rails) < len(host.facts["gpus"]) <= len(unused)


INSPECTIONS = (rate, pcie, mtu, gids, subnets, verbs, vendor_checks.before_traffic, left_out)
