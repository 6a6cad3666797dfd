"""The summary that ends a run."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ...module_utils._core.report import Report
from ...module_utils._core.text import printable
from .content import acceptance, criteria, soaks
from .content.naming import library_of
from .content.omissions import left_out
from .content.problems import problems, verdict_line
from .content.speeds import speed_lines
from .content.tuning import tuned_groups
from .storage.other_disks import how_to_put_back, where_written

Line = tuple[str, str]  # its tone, which is `good`, `bad`, `warn` or `plain`, and its text
_MOST_PROBLEMS = 12
_MOST_DETAILS = 20  # lines of one kind
_WRAPPER = textwrap.TextWrapper(100, "  ", "  ", break_long_words=False, break_on_hyphens=False)


def summary(
    report: Report, folder: Path, *, silent: bool, most_lines: int | None = None, next_steps: Sequence[str] = ()
) -> list[Line]:
    """Where nothing is wrong, details give way so that it has at most `most_lines`."""
    verdict = [("good" if report.passed else "bad", printable(verdict_line(report))), *_where_to_look(report, folder)]
    if silent:
        return verdict
    written = where_written(report, folder)
    faults = list(_of_the_problems(report))
    ending = [*_of_the_results(report, written), *verdict, *_plain(next_steps)]
    details = _details(report)
    most = _MOST_DETAILS
    if most_lines is not None and not faults:
        most = _most_of_each(details, most_lines - len(ending))
    return [*faults, *_plain(line for section in details for line in _cut(section, most)), *ending]


def _plain(lines: Iterable[str]) -> list[Line]:
    return [("plain", printable(line)) for line in lines]


def _of_the_problems(report: Report) -> Iterator[Line]:
    found = problems(report)
    for problem in found[:_MOST_PROBLEMS]:
        yield problem.tone, printable(f"{problem.headline}  [{problem.check}]")
        for text in (*problem.evidence(most=3), f"To do: {problem.remedy}"):
            yield "plain", _WRAPPER.fill(printable(text))
    if len(found) > _MOST_PROBLEMS:
        yield "warn", f"{len(found) - _MOST_PROBLEMS} more in the report."


def _details(report: Report) -> list[list[str]]:
    """In sections, each with its most important lines first."""
    sections = [left_out(report)]
    if report.passed:
        sections.append(list(speed_lines(report)))
    tuned = [line for group in tuned_groups(report) for line in group.summary_lines()]
    return [*sections, tuned, list(soaks.summary_lines(report)), list(criteria.summary_lines(report))]


def _cut(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[: most - 1], f"The report has {len(lines) - most + 1} more lines like this."]


def _most_of_each(sections: list[list[str]], room: int) -> int:
    """The longest give way first. Each keeps at least its first line, and the one that counts the rest."""
    most = max(map(len, sections))
    while most > 2 and sum(min(most, len(section)) for section in sections) > room:
        most -= 1
    return most


def _of_the_results(report: Report, folder: Path) -> Iterator[Line]:
    if report.passed and (environment := _environment_files(report)):
        yield "plain", printable(environment)
    if any(group.has_a_better_variant for group in tuned_groups(report)):
        yield "plain", f"To adopt the winners: -e @{folder / 'tuned.yml'}"
    if report.run.shared.accept and (report.kept_in or not report.unwritten):
        yield from _of_an_acceptance(report, folder)
    for error in report.output_errors:
        yield "warn", printable(error)


def _environment_files(report: Report) -> str | None:
    """As one path that a job script can use on every host, where there is such a path."""
    paths = {}
    for name, host in report.hosts.items():
        facts, profile = host.record.facts, host.record.profile
        if host.verdict == "good" and facts and profile and profile.env_file:
            paths[name] = profile.env_file, profile.env_file.replace(f"{facts['hostname']}.env", "$(hostname).env")
    if not paths:
        return None
    first = next(iter(paths))
    path, on_any_host = paths[first]
    title = f"{library_of(report.hosts[first])} environment"
    if len(paths) > 1 and all(pattern == on_any_host for __, pattern in paths.values()):
        return f"{title}, on each host: {on_any_host}"
    return f"{title}, on {first}: {path}"


def _where_to_look(report: Report, folder: Path) -> Iterator[Line]:
    if report.kept_in:
        kept = Path(report.kept_in)
        yield "bad", report.unwritten or f"The disk of {folder} is full, so the report there is incomplete."
        for line in how_to_put_back(kept, folder):
            yield "plain", line
        page = "report.html" if (kept / "report.html").exists() else "report.json"
        yield "plain", f"Report: {kept / page}"
    elif report.unwritten:
        yield "bad", f"No report: {report.unwritten} No other disk had room for it either."
    elif "report.html" in report.failed_exports:
        yield "plain", f"Report: {folder / 'report.json'}"
    else:
        yield "plain", f"Report: {folder / 'report.html'}"


def _of_an_acceptance(report: Report, folder: Path) -> Iterator[Line]:
    for name, why in list(acceptance.still_open(report).items())[:_MOST_PROBLEMS]:
        yield "bad", printable(f"{name} is not accepted: {why}.")
    sheet = acceptance.sheet_of(report)
    yield acceptance.tone(sheet), printable(acceptance.headline(sheet))
    yield "plain", f"Acceptance report: {folder / 'acceptance.html'}"
