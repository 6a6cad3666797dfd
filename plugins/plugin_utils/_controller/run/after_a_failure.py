"""What the operator runs after a run that has found a fault, or has failed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from ....module_utils._core.report import Report
from ....module_utils._core.text import counted, listing
from .next_steps import PARTNERS, Commands

_MOST_NAMED = 4


def next_steps(report: Report, folder: Path, commands: Commands, same_run: str | None) -> list[str]:
    """`same_run` is the command of this run, where it is known and holds no secret."""
    if report.unwritten or report.kept_in:  # each of the commands would read the report
        return []
    bad = [name for name, host in report.hosts.items() if host.verdict == "bad"]
    lines = []
    if bad and report.run.scheduler:
        lines += [f"To take {_named(bad)} out of service:", f"  {commands.line('drain', report=str(folder))}"]
    if not report.passed or bad:
        lines += _to_test_again(report, folder, commands, same_run)
    return lines


def _to_test_again(report: Report, folder: Path, commands: Commands, same_run: str | None) -> Iterator[str]:
    faulty = [name for name, host in report.hosts.items() if host.verdict in ("bad", "suspect")]
    partners = _partners(report, faulty)
    is_all_that_is_left = report.passed or len(faulty) + report.counts["good"] == len(report.hosts)
    if partners and is_all_that_is_left and not report.run.shared.accept:
        yield f"After the repair, test {_named(faulty)} again:"
        yield f"  {commands.line('recheck', faulty, report=str(folder))}"
    elif partners and is_all_that_is_left and not report.run.scheduler:
        limited = replace(commands, flags=(*commands.flags, "--limit", ",".join([*faulty, *partners])))
        yield f"After the repair, test {_named(faulty)} again, and amend the acceptance report:"
        yield f"  {limited.line('accept', amend=str(folder))}"
    elif same_run:
        yield "When the cause is fixed, run the test again:"
        yield f"  {same_run}"
    else:
        yield "When the cause is fixed, run the same command again."


def _partners(report: Report, faulty: Collection[str]) -> list[str]:
    """Enough good hosts of each faulty host's group to test it against, or else none."""
    groups = {report.hosts[name].group for name in faulty}
    chosen: list[str] = []
    counts: Counter[str | None] = Counter()
    for name, host in report.hosts.items():
        if host.verdict == "good" and host.group in groups and counts[host.group] < PARTNERS:
            counts[host.group] += 1
            chosen.append(name)
    return chosen if len(chosen) == PARTNERS * len(groups) else []


def _named(hosts: Collection[str]) -> str:
    return listing(hosts) if len(hosts) <= _MOST_NAMED else f"these {counted(len(hosts), 'host')}"
