"""From probes on a routed rail to its leaves, and to what the judge says of their spines."""

import asyncio
import json
from collections import defaultdict
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.records import (
    Group,
    HostRecord,
    Member,
    Rail,
    Startup,
    from_json,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._diagnosis.verdict.spines import Spines
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.roster import Roster
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.coordination.route_tracing import (
    trace_rail,
    trace_routes,
)
from ansible_collections.gpufleet.preflight.plugins.plugin_utils._payload.host.hop_probes import HopProbes

from simulation.cluster import records
from simulation.routers import Routers
from unit.hosts import layout_of


class Traced:
    def __init__(self, routers):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(asyncio, "sleep", routers.sleep)
            found = {**routers.routes, **asyncio.run(trace_rail(routers.ask, "r0", routers.routes))}
        routes = {host: {"r0": route} for host, route in found.items()}
        group = Group("g", tuple(Member(host, rails=(Rail("r0", "r0"),)) for host in routes)).with_routes(routes)
        spines = Spines(group, {host: HostRecord(startup=Startup(routes=own)) for host, own in routes.items()})
        self.leaves, self.findings = group.topology.leaves("r0"), list(spines.findings())
        self.not_run = {host: own[0]["reason"] for host, own in spines.not_run().items() if own}


def parts(by_host):
    found = defaultdict(set)
    for host, part in by_host.items():
        found[part].add(host)
    return set(map(frozenset, found.values()))


@pytest.mark.parametrize("subnet_per_link", [False, True])
@pytest.mark.parametrize(("leaves", "hosts", "spines"), [(2, 1, 2), (3, 2, 4), (16, 16, 16), (80, 4, 8)])
def test_a_healthy_rail_gives_its_leaves_and_no_finding(leaves, hosts, spines, subnet_per_link):
    routers = Routers(leaves, hosts, spines, subnet_per_link)
    traced = Traced(routers)
    assert parts(traced.leaves) == parts(routers.leaf_of)
    assert (traced.findings, traced.not_run, routers.waited_s) == ([], {}, 0)


def test_on_one_subnet_nobody_is_asked():
    routers = Routers(1, 8, 0)
    assert "in one subnet" in Traced(routers).not_run["h1"]
    assert not routers.asked


@pytest.mark.parametrize("routers_across", [0, 1, 2])
def test_an_overlay_that_hides_the_spines_gives_no_leaves(routers_across):
    traced = Traced(Routers(4, 4, 4, routers_across=routers_across))
    assert not traced.leaves
    assert "no probe crossed a spine" in traced.not_run["h1"]


def test_filtered_udp_costs_one_exchange():
    routers = Routers(40, 8, 4, subnet_per_link=True, loss=1)
    assert "UDP is filtered" in Traced(routers).not_run["h1"]
    assert routers.asked["hops"] == len(routers.routes)


@pytest.mark.parametrize("seed", range(5))
def test_lost_probes_and_a_dead_nic_split_no_leaf(seed):
    routers = Routers(8, 16, 8, subnet_per_link=True, loss=0.02, dead={"h1"}, seed=seed)
    traced = Traced(routers)
    assert parts(traced.leaves) == parts({host: leaf for host, leaf in routers.leaf_of.items() if host != "h1"})
    assert (traced.findings, traced.not_run) == ([], {"h1": "no probe reached or left the NIC"})


@pytest.mark.parametrize(("leaves", "hosts", "spines"), [(3, 4, 2), (8, 8, 8), (16, 16, 64)])
def test_a_leaf_without_one_uplink_is_named_with_the_spine(leaves, hosts, spines):
    routers = Routers(leaves, hosts, spines, cut={(2, 1)})
    (found,) = Traced(routers).findings
    assert (found.severity, found.component) == ("warn", "10.1.0.2")
    assert set(found.hosts) == {host for host, leaf in routers.leaf_of.items() if leaf == 2}
    assert f"the other leaves reach {spines}." in found.message
    assert found.message.endswith("passed 10.2.0.1.")


def test_a_spine_that_does_not_answer_one_leaf_is_no_missing_uplink():
    traced = Traced(Routers(4, 4, 4, icmp_loss={(2, 1): 1}))
    assert not traced.findings
    assert set(traced.not_run.values()) == {"some probes got no answer, as where ICMP is limited"}


@pytest.mark.parametrize("seed", range(20))
def test_neither_limits_on_icmp_nor_a_hash_of_addresses_alone_accuse_a_healthy_leaf(seed):
    limited = {(leaf, spine): 0.8 for leaf in range(4) for spine in range(8)}
    assert not Traced(Routers(4, 4, 8, icmp_loss=limited, seed=seed)).findings
    assert not Traced(Routers(4, 2, 8, hashes_ports=False, seed=seed)).findings


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_real_sockets_count_no_router_on_loopback_and_ignore_another_runs_probes(address):
    async def exchange():
        runs = [HopProbes([Rail("r0", "lo", netdev="lo")], secret=secret, ports=()) for secret in ("a", "a", "b")]
        ports = [(await each.answer({"step": "open", "rail": "r0", "address": address}))["port"] for each in runs]
        if not all(ports):
            pytest.skip(f"loopback has no address {address}")
        for number, each in enumerate(runs[1:], 1):
            await each.answer({"step": "send", "rail": "r0", "own": number, "targets": [[address, ports[0]]]})
        heard = await runs[0].answer({"step": "hops", "rail": "r0"})
        for each in runs:
            await each.answer({"step": "close", "rail": "r0"})
        return heard["hops"]

    assert asyncio.run(exchange()) == [(1, 0)]


def test_the_planner_gets_the_leaves_that_the_judge_reads_from_the_start_ups():
    routers, label = Routers(3, 2, 4), "bnxt_re0"
    hosts, events = records(sorted(routers.routes), {}), []
    roster = Roster(hosts, secret="", timeout_s=1, record=events.append)
    roster.ready = set(hosts)
    roster.startups = {host: Startup(routes={label: route}) for host, route in routers.routes.items()}

    async def ask(kind, questions):
        steps = {host: own.pop("step") for host, own in questions.items() if own.pop("rail") == label}
        return await routers.ask(min(steps.values()), questions)

    roster.ask = ask
    (group,) = layout_of(hosts).groups.values()
    planned = asyncio.run(trace_routes(roster, group)).topology.leaves(label)
    for event in json.loads(json.dumps(events)):
        hosts[event["host"]] = replace(hosts[event["host"]], startup=from_json(Startup, event["startup"]))
    (judged,) = layout_of(hosts).groups.values()
    assert parts(planned) == parts(routers.leaf_of)
    assert judged.topology.leaves(label) == planned
