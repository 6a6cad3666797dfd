"""A run's folder, and the files in it. An export is one function of the report, listed here."""

from __future__ import annotations

import errno
import importlib.util
import itertools
import json
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Callable, NamedTuple, Union

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Measurement
from ....module_utils._core.report import Report, measurement_json
from ....module_utils._node.files import atomic_file, write_atomically
from ..content.figures import Figures
from ..formats.evidence_files import evidence_files
from ..formats.exports import HOST_LISTS, host_lists, junit, measurements_csv
from ..formats.html import acceptance_html, html
from ..formats.markdown import markdown
from ..formats.metrics import prometheus
from ..formats.tuned_file import tuned_file

Files = Iterable[tuple[str, Union[str, bytes]]]  # names within the folder, and their contents
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_ENCODED_AT_ONCE = 256
_encode = json.JSONEncoder(check_circular=False).encode


class Export(NamedTuple):
    files: tuple[str, ...]  # patterns that match all that it writes, by which old runs are pruned
    make: Callable[[Figures], Files]
    libraries: tuple[str, ...] = ()


def _one_file(name: str, content: Callable[[Figures], str | bytes]) -> Export:
    return Export((name,), lambda figures: [(name, content(figures))])


def _png(figures: Figures) -> Files:
    from ..formats.plots import plots

    return ((f"plots/{name}.png", picture) for name, picture in plots(figures))


def _pdf(figures: Figures) -> Files:
    from ..formats.pdf import acceptance_pdf, pdf

    yield "report.pdf", pdf(figures)
    if figures.sheet:
        yield "acceptance.pdf", acceptance_pdf(figures.sheet)


def _acceptance(figures: Figures) -> Files:
    return [("acceptance.html", acceptance_html(figures.sheet))] if figures.sheet else []


_HOST_LISTS = Export(HOST_LISTS, lambda figures: host_lists(figures.report))
_ALWAYS = (
    _one_file("report.md", markdown),
    _one_file("report.html", html),
    Export(("acceptance.html",), _acceptance),
    _one_file("junit.xml", lambda figures: junit(figures.report)),
    _one_file("metrics.prom", prometheus),
    _one_file("measurements.csv", lambda figures: measurements_csv(figures.report)),
    Export(("tuned.yml",), lambda figures: tuned_file(figures.report)),
    Export(("evidence/*.txt",), evidence_files),
)
_ON_REQUEST = {
    "png": Export(("plots/*.png",), _png, ("matplotlib",)),
    "pdf": Export(("report.pdf", "acceptance.pdf"), _pdf, ("matplotlib", "reportlab")),
}


def check_exports(exports: Collection[str]) -> None:
    needed = {name for kind in exports for name in _ON_REQUEST[kind].libraries}
    missing = sorted(name for name in needed if not importlib.util.find_spec(name))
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


def write_report(folder: Path, report: Report, exports: Collection[str] = (), *, pages: bool = True) -> bool:
    """`report.json` and the host lists come first. Any other output that fails is noted in `output_errors`.

    Returns whether the disk had room for all.
    """
    figures, errors, had_room = Figures(report), [], True
    with _writing(folder):
        _write_json(folder, figures)
        _write(folder, _HOST_LISTS, figures)
    for export in (*_ALWAYS, *(_ON_REQUEST[kind] for kind in exports)):
        name = export.files[0]
        if name.endswith(".html") and not pages:
            continue
        try:
            _write(folder, export, figures)
        except Exception as error:
            errors.append(f"{name} could not be written: {error!r}")
            report.failed_exports.append(name)
            if isinstance(error, OSError) and error.errno in NO_ROOM:
                had_room = False
    if errors:
        report.output_errors.extend(errors)
        with suppress(OSError):
            _write_json(folder, figures)
    return had_room


def remove_report(folder: Path) -> None:
    """Any other file stays, with its folder."""
    exports = (_HOST_LISTS, *_ALWAYS, *_ON_REQUEST.values())
    patterns = [pattern for export in exports for pattern in export.files]
    for pattern in (*patterns, "report.json"):  # that one is last, since a run is found by it
        for path in folder.glob(pattern):
            if not path.parent.is_symlink():
                path.unlink()
    inner = {(folder / pattern).parent for pattern in patterns} - {folder}
    for emptied in (*inner, folder):
        with suppress(OSError):
            emptied.rmdir()


def _write(folder: Path, export: Export, figures: Figures) -> None:
    for name, content in export.make(figures):
        if not any(fnmatchcase(name, pattern) for pattern in export.files):
            raise ValueError(f"{name} is not among the files that its export declares")
        (folder / name).parent.mkdir(exist_ok=True)
        write_atomically(
            folder / name, content.encode(errors="replace") if isinstance(content, str) else content, 0o644
        )


def _write_json(folder: Path, figures: Figures) -> None:
    """One host or measurement a line, so that grep can use it."""
    report = figures.report
    hosts = (f"{json.dumps(name)}: {figures.host_texts[name]}" for name in report.hosts)
    parts = itertools.chain(
        [json.dumps(report.head_json(), indent=1).removesuffix("\n}")],
        (f',\n "{name}": {_encode(part)}' for name, part in report.bulk_json().items()),
        [',\n "hosts": {'],
        _one_a_line(hosts),
        ['\n },\n "measurements": ['],
        _one_a_line(_lines_of(report.measurements)),
        ["\n ]\n}\n"],
    )
    with atomic_file(folder / "report.json", 0o644) as stream:
        stream.writelines(map(str.encode, parts))


def _lines_of(measurements: Sequence[Measurement]) -> Iterator[str]:
    """Many are encoded at once, which is faster. No string can hold the start of one, as its quotes are escaped."""
    for start in range(0, len(measurements), _ENCODED_AT_ONCE):
        some = list(map(measurement_json, measurements[start : start + _ENCODED_AT_ONCE]))
        yield _encode(some)[1:-1].replace('}, {"test": ', '},\n  {"test": ')


def _one_a_line(items: Iterable[str]) -> Iterator[str]:
    separator = ""
    for item in items:
        yield f"{separator}\n  {item}"
        separator = ","
