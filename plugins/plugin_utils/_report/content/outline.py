"""What report.md and the PDF say before their tables of measurements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Union

from . import network, omissions, proofs, soaks
from .figures import Figures
from .naming import MOST_NAMED, all_of
from .problems import Problem, problems_of_hosts, run_line
from .table import Table
from .tuning import tuned_groups


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Card:
    headline: str
    check: str
    sentences: Sequence[str]


@dataclass(frozen=True)
class Items:
    lines: Sequence[str]


Block = Union[str, Heading, Card, Items, Table]  # a string is a paragraph


def outline(figures: Figures) -> Iterator[Block]:
    report = figures.report
    yield run_line(report)
    yield from soaks.summary_lines(report)
    yield from soaks.removal_lines(figures.timelines)
    yield from (tuned.headline for tuned in tuned_groups(report))
    if problems := problems_of_hosts(report):
        yield Heading("What to do")
        yield from map(_card, problems)
    yield from _for_the_network(figures)
    if tables := proofs.first_tables(figures.proofs):
        yield Heading(proofs.TITLE)
        yield proofs.explanation(figures.proofs)
        yield from tables
    if notes := omissions.not_checked(report, figures.notes):
        yield Heading(omissions.TITLE)
        yield Items(notes)


def _card(problem: Problem) -> Card:
    sentences = [*problem.evidence(most=5), f"To do: {problem.remedy}"]
    if len(problem.hosts) > MOST_NAMED:
        sentences.append(f"The hosts are {all_of(problem.hosts)}.")
    return Card(problem.headline, problem.check, sentences)


def _for_the_network(figures: Figures) -> Iterator[Block]:
    findings = network.network_findings(figures)
    if findings:
        yield Heading(network.TITLE)
        yield network.EXPLANATION
    for each in findings:
        item = each.finding
        yield Card(each.headline, item.check, (item.message, each.consequence, f"To do: {item.remedy}"))
        if each.pairs.rows:
            yield each.pairs
