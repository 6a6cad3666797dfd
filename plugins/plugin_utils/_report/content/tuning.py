"""What tuning found, in words and tables."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ....module_utils._core.records import Json
from ....module_utils._core.report import Report
from ....module_utils._core.settings import CURRENT
from ....module_utils._core.text import MIB, counted, figure, listing
from ..._diagnosis.inspection.nccl_names import KNOWN
from .naming import group_name, library_of
from .table import Cell, Table

_ALIKE = 0.9  # of two names, for one to be a misspelling of the other


@dataclass(frozen=True)
class TunedGroup:
    group: str
    result: Json
    current: Mapping[str, str]  # the environment that its hosts have without any variant
    library: str

    @property
    def winner(self) -> str | None:
        """None where the tuning did not finish."""
        winner: str | None = self.result["winner"]
        return winner

    @property
    def has_a_better_variant(self) -> bool:
        return self.winner not in (None, CURRENT)

    @property
    def _variants(self) -> dict[str, Json]:
        variants: dict[str, Json] = self.result["variants"]
        return variants

    @property
    def headline(self) -> str:
        group, test = group_name(self.group), self.result["test"]
        if self.winner is None:
            return f"Not finished: the tuning of {group} has no winner. Keep the current settings, or tune again."
        if self.winner == CURRENT:
            return f"In {group}, no variant is clearly faster than the current settings at {test}."
        winner = self._variants[self.winner]
        return f"In {group}, {self.winner} wins at {test}: {_gain(winner)} over the current settings."

    @property
    def winning_settings(self) -> str:
        return "\n".join(_assignment(*each) for each in self._variants[self.winner or CURRENT]["env"].items())

    def standing(self, name: str) -> str:
        variant = self._variants[name]
        if "reason" in variant:
            return f"failed: it {variant['reason']}"
        if variant["status"] == "not run":
            return "not run"
        if name == self.winner:
            return "winner"
        if name == CURRENT:
            return "the reference"
        if variant["status"] == "ignored":
            return "no effect"
        if self.winner is None:
            return "not finished"
        if variant["beyond_noise"]:
            return f"faster by {variant['gain']:.0%}"
        if variant.get("gain_range") and variant["gain_range"][1] < 0:
            return f"slower by {-variant['gain']:.0%}"
        return "no clear gain"

    def remarks(self, name: str) -> Iterator[str]:
        """Why a variant may not do what it was meant to."""
        env, ignored = self._variants[name]["env"], self._variants[name]["ignored"]
        if env and all(self.current.get(key) == value for key, value in env.items()):
            yield "The current settings already have these values."
        if ignored:
            yield f"{self.library} ignores {listing(ignored)}."
        for key in sorted(env.keys() - self.current.keys() - KNOWN):
            for meant in difflib.get_close_matches(key, self.current, 1, _ALIKE):
                yield f"{key} may be a misspelling of {meant}."

    def _settings(self, name: str) -> str:
        if name != CURRENT:
            return " ".join(_assignment(*each) for each in self._variants[name]["env"].items())
        varied = dict.fromkeys(key for variant in self._variants.values() for key in variant["env"])
        values = " ".join(_assignment(key, self.current[key]) for key in varied if key in self.current)
        return values or "None of the variables below is set."

    def _measured(self, name: str) -> str:
        value = self._variants[name]["figure"]
        return "" if value is None else f"{figure(value)} {self.result['unit']}".strip()

    @property
    def _sizes(self) -> list[int]:
        return sorted({point["size_bytes"] for each in self._variants.values() for point in each.get("sizes", ())})

    @property
    def table(self) -> Table:
        rows = []
        for name, variant in self._variants.items():
            standing = Cell(self.standing(name), is_bad="reason" in variant)
            gain = "" if name == CURRENT else _gain(variant)
            notes = " ".join([*self.remarks(name), variant.get("why", "")]).strip()
            rows.append((name, standing, self._measured(name), gain, variant["runs"], self._settings(name), notes))
        size = f", with messages of {figure(self._sizes[-1] / MIB)} MiB" if any(self._sizes) else ""
        note = (
            f"The test is {self.result['test']} on {counted(len(self.result['hosts']), 'host')}{size}; "
            f"{self.result['better']} is better. “{CURRENT}” is your settings as they are, and each variant is added "
            "to them. The range after a gain is its 95% confidence interval."
        )
        header = ("Variant", "Result", "Mean", "Gain", "Runs", "Settings", "Notes")
        return Table(f"Tuning of {group_name(self.group)}", note, header, rows)

    @property
    def by_size(self) -> Table:
        """Empty where there is only one size."""
        measured = {name: each["sizes"] for name, each in self._variants.items() if each.get("sizes")}
        values = {(name, point["size_bytes"]): figure(point["figure"]) for name in measured for point in measured[name]}
        rows = [(figure(size / MIB), *(values.get((name, size), "") for name in measured)) for size in self._sizes]
        title = f"Tuning of {group_name(self.group)}, by message size"
        note = f"Each variant's mean in {self.result['unit'] or 'its own unit'}. Only the largest size decides."
        return Table(title, note, ("MiB", *measured), rows if len(rows) > 1 else [])

    def summary_lines(self) -> Iterator[str]:
        yield self.headline
        for name, variant in self._variants.items():
            gain = "" if name == CURRENT else _gain(variant)
            said = "; ".join(filter(None, (self._measured(name), gain, self.standing(name))))
            yield " ".join((f"  {name}: {said}.", *self.remarks(name)))


def tuned_groups(report: Report) -> list[TunedGroup]:
    found = []
    for group, result in report.tuning.items():
        name = next(iter(result["hosts"]), None) or next(n for n, host in report.hosts.items() if host.group == group)
        host = report.hosts[name]
        current = host.record.profile.env if host.record.profile else {}
        found.append(TunedGroup(group, result, current, library_of(host)))
    return found


def _assignment(name: str, value: str | None) -> str:
    return f"unset {name}" if value is None else f"{name}={value}"


def _gain(variant: Json) -> str:
    if variant.get("gain") is None:
        return ""
    if not variant.get("gain_range"):
        return f"{variant['gain']:+.1%}"
    low, high = variant["gain_range"]
    return f"{variant['gain']:+.1%} ({low:+.1%} to {high:+.1%})"
