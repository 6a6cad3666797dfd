"""A run of some repaired hosts that is added to an earlier acceptance must ask as much of them as that did."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.inheritance import inheritable
from ....module_utils._core.records import HostRecord, Json
from ....module_utils._core.report import Report
from ....module_utils._core.retest import Retest, terms_of, why_looser
from ....module_utils._core.settings import FIELDS, PER_GROUP, whole_settings
from ....module_utils._core.soak import SOAK
from ....module_utils._core.text import listing
from ..._report.content.acceptance import retest_on, sheet_of
from ..._report.content.masking import Mask
from ..._report.storage.stored import load_report, reading, report_path
from .validation import completed_values


def as_in_the_amended_run(checked: Mapping[str, Json]) -> tuple[dict[str, Json], Json | None]:
    """Each host's result with the earlier settings where it has none, and the earlier sheet."""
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
        results, common = {}, _common_settings(sheet)
        for host, result in checked.items():
            before = inheritable(_earlier_settings(sheet["hosts"].get(host, {}), earlier, common))
            values = completed_values(result["settings"], _within_reach(before, result))
            _refuse_less(host, values, _asked_of(host, sheet, before), earlier)
            results[host] = {**result, "settings": values}
    except PreflightError as error:
        raise PreflightError(f"preflight_amend: {error}") from None
    return results, sheet


def _earlier_settings(entry: Json, earlier: Report, common: Json) -> Json:
    """A host may date from a run before the last. It must agree with that last run, which was no less strict."""
    settings = dict(entry.get("settings", common))
    was_its_group_there = any(host.group == entry.get("group") for host in earlier.hosts.values())
    for name, value in earlier.run.settings.items():
        if was_its_group_there or name not in PER_GROUP:
            settings[name] = value
    return settings


def _common_settings(sheet: Json) -> Json:
    """For a host that is new to the sheet: those on which all its hosts agree."""
    first, *others = [host["settings"] for host in sheet["hosts"].values() if "settings" in host]
    return {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}


def _within_reach(before: Json, result: Json) -> Json:
    """In a direct launch, a host takes no command or variable from another. Such settings must be given again."""
    if not result.get("is_direct"):
        return before
    return {name: value for name, value in before.items() if name == SOAK or FIELDS[name].metadata["rejudges"]}


def _asked_of(host: str, sheet: Json, before: Json) -> Retest:
    entry = sheet["hosts"].get(host)
    if entry and "retest" in entry:
        return retest_on(entry)
    if entry and entry["verdict"] != "good":
        raise PreflightError(f"this acceptance lacks the settings under which {host} failed. Amend {entry['run']}.")
    settings = whole_settings({}, before)
    return Retest(tuple(spec.name for spec in settings.specs), terms=tuple(map(str, terms_of(settings))))


def _refuse_less(host: str, values: Json, asked: Retest, earlier: Report) -> None:
    """The sheet would show it too, but only after the soak."""
    masked = Mask(earlier.run, [HostRecord(values)]).json(values)
    settings = whole_settings({}, masked)
    why = why_looser(asked, settings)
    if missing := set(asked.tests) - {SOAK, *settings.chosen_tests}:
        why = f"this run would not give it {listing(missing)}"
    if why:
        raise PreflightError(f"{host} must be tested at least as strictly as before, but {why}.")
