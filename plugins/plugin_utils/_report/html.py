"""The pages. Each is one file that loads nothing."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.resources import files

import jinja2

from ...module_utils._core import text
from ...module_utils._core.records import Json
from ...module_utils._core.report import VERDICTS
from .._diagnosis.verdict.bests import WAYS
from . import acceptance, charts, soaks, tables, tuning
from .convictions import convictions
from .figures import Figures
from .problems import left_out, problems, run_line, verdict_line

HOSTS_PER_BUNDLE = 64
_COMPRESSORS = 4


def _part(name: str) -> str:
    return (files(__package__) / "page" / name).read_text(encoding="utf-8")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_part),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(acceptance=acceptance, charts=charts, soaks=soaks, tables=tables, tuning=tuning)
    environment.globals.update(text=text, WAYS=WAYS, VERDICTS=VERDICTS, style=_part("report.css"))
    return environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def acceptance_html(sheet: Json) -> str:
    return render("acceptance.html.j2", sheet=sheet)


def html(figures: Figures) -> str:
    report, script = figures.report, _part("report.js")
    names = sorted(report.hosts, key=lambda name: VERDICTS.index(report.hosts[name].verdict))
    return render(
        "report.html.j2",
        report=report,
        figures=figures,
        settings=report.run.shared,
        verdict_line=verdict_line(report),
        run_line=run_line(report),
        problems=problems(report),
        left_out=left_out(report),
        convictions=convictions(figures),
        rows={name: row for row, name in enumerate(names)},
        bundles=_bundles(figures, names),
        hosts_per_bundle=HOSTS_PER_BUNDLE,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _bundles(figures: Figures, names: list[str]) -> list[str]:
    """The hosts' details, compressed. The page unpacks a bundle when one of its hosts is opened."""
    speeds: dict[str, dict[str, str]] = defaultdict(dict)
    for part, speed in figures.bests.items():
        speeds[part.host][f"{part.test} {part.name} {part.way}".strip()] = part.spec.figure.text(speed)
    texts = figures.host_texts

    def bundle(start: int) -> str:
        chosen = names[start : start + HOSTS_PER_BUNDLE]
        hosts = ", ".join(f'{texts[name].removesuffix("}")}, "speeds": {json.dumps(speeds[name])}}}' for name in chosen)
        return base64.b64encode(gzip.compress(f"[{hosts}]".encode(), 4, mtime=0)).decode()

    with ThreadPoolExecutor(_COMPRESSORS) as threads:
        return list(threads.map(bundle, range(0, len(names), HOSTS_PER_BUNDLE)))
