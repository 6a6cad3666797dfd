"""Leaves of a routed rail that reach fewer spines than their peers, and what the hop counts could not show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import median_high

from ....module_utils._core.checks import finding
from ....module_utils._core.facts import NotRun
from ....module_utils._core.records import Finding, Group, HostRecord
from ....module_utils._core.routes import (
    LEAVES_PROBE,
    SPINES_CHECK,
    SPINES_PROBE,
    RailRoute,
    on_rail,
    probes_to_find,
    subnets_of,
)
from ....module_utils._core.text import counted, listing, natural


class _TracedRail:
    def __init__(self, routes: Mapping[str, RailRoute]) -> None:
        self.routes = routes
        self.is_routed = len(subnets_of(routes)) > 1
        self.hosts_by_leaf: dict[str, list[str]] = defaultdict(list)
        for host in sorted(routes, key=natural):
            if "switch" in routes[host]:
                self.hosts_by_leaf[routes[host]["switch"]].append(host)
        counts = [routes[hosts[0]]["spines"] for hosts in self.hosts_by_leaf.values()]
        self.usual_spines = median_high([count for count in counts if count] or [0])

    def lacks_spines(self, route: RailRoute) -> bool:
        if route["unanswered"] or not 0 < route["spines"] < self.usual_spines:
            return False
        return route["answered"] >= probes_to_find(self.usual_spines, len(self.hosts_by_leaf))

    def unseen(self, host: str) -> tuple[str, str] | None:
        """The probe that showed nothing of this host's NIC, and why."""
        route = self.routes.get(host)
        if route is None:
            return LEAVES_PROBE, "the rail is not Ethernet with IP addresses"
        if not self.is_routed:
            return LEAVES_PROBE, "the NICs of the rail are in one subnet"
        if not self.hosts_by_leaf:
            return LEAVES_PROBE, "no probe crossed a spine: there is one leaf or an overlay, or UDP is filtered"
        if "switch" not in route:
            return LEAVES_PROBE, "no probe reached or left the NIC"
        if not route["spines"]:
            return SPINES_PROBE, "no spine answered, as where ICMP is filtered"
        if route["spines"] >= self.usual_spines or self.lacks_spines(route):
            return None
        if route["unanswered"]:
            return SPINES_PROBE, "some probes got no answer, as where ICMP is limited"
        return SPINES_PROBE, "the probes could not try enough paths, as where routers choose by addresses alone"


class Spines:
    """Of one node group. A run that sent no traffic, or that an earlier release made, has no routes."""

    def __init__(self, group: Group, hosts: Mapping[str, HostRecord]) -> None:
        self._group = group
        self._routes = {member.name: hosts[member.name].routes for member in group.members}
        self._rails = {label: _TracedRail(on_rail(self._routes, label)) for label in group.labels}

    def findings(self) -> Iterator[Finding]:
        for label, rail in self._rails.items():
            for traced_name, hosts in rail.hosts_by_leaf.items():
                route = rail.routes[hosts[0]]
                if not rail.lacks_spines(route):
                    continue
                leaf = self._group.topology.leaves(label).get(hosts[0], traced_name)
                message = (
                    f"On {label}, the switch {leaf} reaches {counted(route['spines'], 'spine')}; "
                    f"the other leaves reach {rail.usual_spines}."
                )
                if "missing_addresses" in route:
                    message += f" None of its {route['answered']} probes passed {listing(route['missing_addresses'])}."
                yield replace(finding(SPINES_CHECK, hosts, message, leaf), leaf=leaf)

    def not_run(self) -> dict[str, list[NotRun]]:
        """By host. A reason that holds for several of its rails is given once."""
        traced = [host for host, routes in self._routes.items() if routes is not None]
        found = {}
        for host in traced if len(traced) > 1 else ():
            reasons = dict.fromkeys(filter(None, (rail.unseen(host) for rail in self._rails.values())))
            found[host] = [NotRun(probe=probe, reason=reason, hung=False) for probe, reason in reasons]
        return found
