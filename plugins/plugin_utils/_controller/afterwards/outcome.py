"""What a recheck's run does to each of its hosts, and where each then stands."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from ....module_utils._core.report import Report
from ....module_utils._core.retest import Retest, retest_of, why_still_open
from ....module_utils._core.text import listing
from ..._schedulers.policy import (
    Mark,
    Plan,
    Standing,
    mark_for,
    node_of,
    why_not_resumed,
    why_too_many,
)
from ..run.next_steps import Commands

_WITH_A_FAULT = ("bad", "suspect")
_WITHOUT_A_VERDICT = ("unreachable", "untested")


@dataclass
class Outcome(Plan):
    """By node, or by host where the scheduler has none."""

    verdicts: dict[str, str] = field(default_factory=dict)
    still_open: dict[str, str] = field(default_factory=dict)  # why a host has not passed
    too_many: str | None = None  # why those that are newly bad are not drained


def outcome_of(
    report: Report, nodes: Mapping[str, Standing], retests: Mapping[str, Retest], *, most_share: float
) -> Outcome:
    """`retests` has what the stored runs ask of the targets. The run's other hosts were their partners."""
    outcome = Outcome()
    for name, host in report.hosts.items():
        node = node_of(name, host, nodes) or name
        standing, retest = nodes.get(node, Standing()), retests.get(name)
        outcome.verdicts[node] = host.verdict
        if why := _why_open(report, name, retest, standing):
            outcome.still_open[node] = why
        if standing.mark and retest:
            mark = _mark_after(report, name, retest, standing.mark) if why else None
            if mark != standing.mark:
                outcome.marks[node] = mark
        elif host.verdict == "bad" and node in nodes and not standing.is_out:
            outcome.marks[node] = mark_for(report, name)
    outcome.too_many = why_too_many(outcome, nodes, most_share)
    if outcome.too_many:
        outcome.marks = {node: mark for node, mark in outcome.marks.items() if nodes[node].mark}
    return outcome


def _why_open(report: Report, name: str, retest: Retest | None, standing: Standing) -> str | None:
    if retest is None:
        return "it is bad in this run" if report.hosts[name].verdict == "bad" else None
    why = why_still_open(retest, report, name)
    if standing.mark and not why:
        return why_not_resumed(report, name, standing)
    return why


def _mark_after(report: Report, name: str, retest: Retest, mark: Mark) -> Mark:
    """For a host that stays drained. A run that did not get to test it changes nothing."""
    verdict = report.hosts[name].verdict
    if verdict in _WITHOUT_A_VERDICT:
        return mark
    if mark.reboot:
        mark = replace(mark, reboot=replace(mark.reboot, is_rechecked=True))
    if verdict not in _WITH_A_FAULT:
        return mark
    new = mark_for(report, name)
    found_now = retest_of(report, name, more_tests=mark.retest.tests)
    return replace(mark, reason=new.reason, part=new.part, retest=mark.retest.and_also(retest.and_also(found_now)))


def where_it_stands(node: str, nodes: Mapping[str, Standing]) -> str:
    standing = nodes.get(node)
    if standing is None:
        return f"No scheduler here has {node}, so nothing keeps jobs off it."
    if standing.mark:
        return f"{node} stays drained: {standing.mark.reason}"
    if standing.held:
        return f"{node} is out of service, but not by us. It is {standing.held}"
    return f"{node} is not drained, so it may get jobs."


def standings_after(outcome: Outcome, before: Mapping[str, Standing], now: Mapping[str, Standing]) -> Iterator[str]:
    """From what the scheduler says now, and not from what we have asked of it."""
    passed = []
    for node, verdict in outcome.verdicts.items():
        had_mark, standing = before.get(node, Standing()).mark, now.get(node, Standing())
        why = outcome.still_open.get(node)
        if had_mark and not standing.is_out:
            yield f"{node} is resumed, and is back in service."
        elif standing.mark and not had_mark:
            yield f"{node} is drained: {standing.mark.reason}"
        elif why:
            yield where_it_stands(node, now)
            yield f"  Its fault stays open: {why}."
        elif verdict == "good" and not standing.is_out:
            passed.append(node)
        else:
            yield where_it_stands(node, now)
            yield f"  It is {verdict} in this run."
    if passed:
        yield f"{listing(passed)} passed, and {'is' if len(passed) == 1 else 'are'} not drained."
    if outcome.too_many:
        yield f"Nothing more was drained: {outcome.too_many}. Look for a common cause."


def without_a_test(reasons: Mapping[str, str], nodes: Mapping[str, Standing]) -> Iterator[str]:
    for node, why in reasons.items():
        yield where_it_stands(node, nodes)
        yield f"  It is not tested: {why}."


def ways_to_drain(
    bad: Collection[str],
    failed: Collection[str],
    nodes: Mapping[str, Standing],
    commands: Commands,
    most_share: float,
    report: str = "",
) -> Iterator[str]:
    """For those of the hosts that did not pass which jobs can still land on. The report has some of them as bad."""
    in_service = [node for node in failed if node in nodes and not nodes[node].is_out]
    held = len(in_service) + sum(1 for standing in nodes.values() if standing.mark)
    drain = partial(commands.drain, held=held, of=len(nodes), most_share=most_share)
    if with_a_finding := [node for node in in_service if node in bad]:
        yield f"To drain {listing(with_a_finding)} nevertheless:"
        yield f"  {drain(report=report)}"
    if others := [node for node in in_service if node not in bad]:
        yield f"To take {listing(others)} out of service without a finding:"
        yield f"  {drain(nodes=others, reason='did not pass a recheck')}"
