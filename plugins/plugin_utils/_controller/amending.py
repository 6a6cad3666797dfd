"""A run of some repaired hosts that is added to an earlier acceptance must ask as much of them as that did."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json
from ...module_utils._core.text import duration
from .._report.acceptance import sheet_of
from .._report.stored import load_report, reading, report_path

_CARRIED_OVER = ("soak", "expect", "cabling")


def as_in_the_amended_run(checked: Mapping[str, Json]) -> tuple[dict[str, Json], Json | None]:
    """Each host's result with the earlier soak, figures and plan where it has none, and the earlier sheet."""
    given = next((result["settings"].get("amend") for result in checked.values() if "settings" in result), None)
    if not given or any("error" in result for result in checked.values()):
        return dict(checked), None
    try:
        path = report_path(Path(given))
        earlier = load_report(path)
        if not earlier.run.shared.accept:
            raise PreflightError(f"{path} is not an acceptance.")
        with reading(path):
            sheet = sheet_of(earlier)
    except PreflightError as error:
        raise PreflightError(f"preflight_amend: {error}") from None
    results = {}
    for host, result in checked.items():
        own = earlier.hosts[host].record.settings if host in earlier.hosts else {}
        before = {name: value for name, value in {**earlier.run.settings, **own}.items() if name in _CARRIED_OVER}
        results[host] = {**result, "settings": {**before, **result["settings"]}}
        if results[host]["settings"].get("soak", 0) < earlier.run.shared.soak:
            needed = duration(earlier.run.shared.soak)
            raise PreflightError(f"preflight_soak: the other hosts of this acceptance were soaked for {needed}.")
    return results, sheet
