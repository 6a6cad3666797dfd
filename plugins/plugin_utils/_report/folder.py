"""A run's folder, and the files in it. An export is one function of the report, listed here."""

from __future__ import annotations

import importlib.util
import itertools
import json
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Callable, Union

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.report import Report, measurement_json
from ...module_utils._node.files import atomic_file, write_atomically
from .evidence_files import evidence_files
from .exports import host_lists, junit, measurements_csv
from .figures import Figures
from .html import acceptance_html, html
from .markdown import markdown
from .metrics import prometheus
from .tuning import tuned_file

Files = Iterable[tuple[str, Union[str, bytes]]]  # names within the folder, and their contents
_LIBRARIES = {"png": ("matplotlib",), "pdf": ("matplotlib", "reportlab")}


def _png(figures: Figures) -> Files:
    from .plots import plots

    return ((f"plots/{name}.png", picture) for name, picture in plots(figures))


def _pdf(figures: Figures) -> Files:
    from .pdf import acceptance_pdf, pdf

    yield "report.pdf", pdf(figures)
    if figures.sheet:
        yield "acceptance.pdf", acceptance_pdf(figures.sheet)


def _acceptance(figures: Figures) -> Files:
    return [("acceptance.html", acceptance_html(figures.sheet))] if figures.sheet else []


_ALWAYS: dict[str, Callable[[Figures], Files]] = {
    "report.md": lambda figures: [("report.md", markdown(figures))],
    "report.html": lambda figures: [("report.html", html(figures))],
    "acceptance.html": _acceptance,
    "junit.xml": lambda figures: [("junit.xml", junit(figures.report))],
    "metrics.prom": lambda figures: [("metrics.prom", prometheus(figures))],
    "measurements.csv": lambda figures: [("measurements.csv", measurements_csv(figures.report))],
    "tuned.yml": lambda figures: tuned_file(figures.report),
    "evidence": lambda figures: evidence_files(figures.report),
}
_ON_REQUEST: dict[str, Callable[[Figures], Files]] = {"png": _png, "pdf": _pdf}


def check_exports(exports: Collection[str]) -> None:
    missing = sorted({name for kind in exports for name in _LIBRARIES[kind] if not importlib.util.find_spec(name)})
    if missing:
        raise PreflightError(
            f"preflight_exports needs more where the report is written: pip install {' '.join(missing)}"
        )


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PreflightError(f"preflight_report_dir: cannot write to {folder}: {error}.") from None


def check_writable(reports: Path) -> None:
    existing = next(path for path in (reports, *reports.parents) if os.path.exists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise PreflightError(f"preflight_report_dir: cannot write to {reports}: {existing} is not a writable folder.")


def new_folder(reports: Path, name: str) -> Path:
    with _writing(reports):
        reports.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            folder = reports / (name if number == 1 else f"{name}-{number}")
            try:
                folder.mkdir()
                break
            except FileExistsError:
                continue
    return folder


def new_run_folder(reports: Path, hosts: int, started: datetime) -> Path:
    folder = new_folder(reports, f"preflight-{hosts}N-{started:%Y%m%d-%H%M%S}")
    with _writing(reports):
        link = folder / ".latest"
        link.symlink_to(folder.name)
        link.replace(reports / "latest")
    return folder


def write_report(folder: Path, report: Report, exports: Collection[str] = (), *, pages: bool = True) -> None:
    """`report.json` and the host lists come first. Any other output that fails is noted in `output_errors`."""
    figures, errors = Figures(report), []
    with _writing(folder):
        _write_json(folder, figures)
        _write(folder, host_lists(report))
    for name, make in {**_ALWAYS, **{kind: _ON_REQUEST[kind] for kind in exports}}.items():
        try:
            _write(folder, make(figures) if pages or not name.endswith(".html") else ())
        except Exception as error:
            errors.append(f"{name} could not be written: {error!r}")
    if errors:
        report.output_errors.extend(errors)
        with suppress(OSError):
            _write_json(folder, figures)


def _write(folder: Path, files: Files) -> None:
    for name, content in files:
        (folder / name).parent.mkdir(exist_ok=True)
        write_atomically(
            folder / name, content.encode(errors="replace") if isinstance(content, str) else content, 0o644
        )


def _write_json(folder: Path, figures: Figures) -> None:
    """One host or measurement a line, so that grep can use it."""
    report = figures.report
    hosts = (f"{json.dumps(name)}: {text}" for name, text in figures.host_texts.items())
    encode = json.JSONEncoder(check_circular=False).encode
    measurements = (encode(measurement_json(item)) for item in report.measurements)
    parts = itertools.chain(
        [json.dumps(report.head_json(), indent=1).removesuffix("\n}")],
        (f',\n "{name}": {encode(part)}' for name, part in report.bulk_json().items()),
        [',\n "hosts": {'],
        _one_a_line(hosts),
        ['\n },\n "measurements": ['],
        _one_a_line(measurements),
        ["\n ]\n}\n"],
    )
    with atomic_file(folder / "report.json", 0o644) as stream:
        stream.writelines(map(str.encode, parts))


def _one_a_line(items: Iterable[str]) -> Iterator[str]:
    separator = ""
    for item in items:
        yield f"{separator}\n  {item}"
        separator = ","
