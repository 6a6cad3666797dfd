"""`report.md`."""

from __future__ import annotations

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ...module_utils._core.records import Json
from ...module_utils._core.text import MIB, figure, listing
from .problems import left_out, printable, problems, verdict_line


def markdown(report: Json) -> str:
    run = report["run"]
    blocks = [
        f"# {_text(verdict_line(report))}",
        f"Level {run['level']}, started {run['started']}, {run['duration_s']:.0f} s. "
        f"Tests: {listing(run['tests']) or 'none'}.",
    ]
    for problem in problems(report):
        blocks.append(
            f"**{_text(problem.headline)}** (`{problem.check}`). {_text(problem.message)} {_text(problem.remedy)}"
        )
    if left_out(report):
        blocks.append("\n".join(f"- {_text(note)}" for note in left_out(report)))
    rows = (
        (name, host["verdict"], host["group"], host["profile"], ", ".join(host["tests"]), host["env_file"])
        for name, host in report["hosts"].items()
    )
    blocks += ["## Hosts", _table(("Host", "Verdict", "Group", "Profile", "Tests", "Environment file"), rows)]
    return "\n\n".join([*blocks, *_rails(report), *_collectives(report)]) + "\n"


def _text(value: object) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", r"\\\g<0>", printable(str(value)))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(_text(cell) if cell else "" for cell in line) + " |" for line in lines)


def _rails(report: Json) -> Iterator[str]:
    # The best figure, because a healthy NIC is also slow while it is paired with a bad one.
    best: dict[str, dict[str, dict[str, list[float]]]] = defaultdict(lambda: defaultdict(dict))
    for item in report["measurements"]:
        for end, host in enumerate(item["hosts"]) if item["rail"] and item["status"] != "lost" else ():
            speeds = best[item["group"]][host].setdefault(item["rail"], [0.0, 0.0])
            speeds[end] = max(speeds[end], (item["busbw_gb_per_s"] or 0) * 8)
    for group, hosts in best.items():
        names = [name for name in report["hosts"] if name in hosts]
        labels = [rail["label"] for rail in report["hosts"][names[0]]["rails"]]
        yield f"## Rails of {_text(group)}"
        yield "Each NIC's best speed in Gb/s, sending / receiving."
        yield _table(
            ("Host", *labels), ((name, *(_both_ways(hosts[name].get(label)) for label in labels)) for name in names)
        )


def _both_ways(speeds: Sequence[float] | None) -> str:
    return "" if speeds is None else " / ".join(map(figure, speeds)) if any(speeds) else "failed"


def _collectives(report: Json) -> Iterator[str]:
    cases = defaultdict(list)
    for item in report["measurements"]:
        if not item["rail"] and item["status"] != "lost":
            cases[item["group"], item["test"], len(item["hosts"]), item["ranks"], item["size_bytes"]].append(item)
    rows = []
    for (*case, size_bytes), items in sorted(cases.items()):
        speeds = [item["busbw_gb_per_s"] for item in items if item["busbw_gb_per_s"]]
        spread = [figure(pick(speeds)) if speeds and case[-1] > 1 else "" for pick in (min, statistics.median, max)]
        rows.append((*case, figure(size_bytes / MIB), len(items), len(items) - len(speeds), *spread))
    if rows:
        yield "## Collectives"
        yield "Bus bandwidth in GB/s, as nccl-tests defines it."
        yield _table(("Group", "Test", "Hosts", "Ranks", "MiB", "Trials", "Failed", "Least", "Median", "Most"), rows)
