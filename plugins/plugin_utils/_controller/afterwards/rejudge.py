"""Judge a stored run again, under other settings."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from ....module_utils._core.report import Report
from ....module_utils._core.settings import FIELDS, PREFIX, split_settings
from ....module_utils._core.text import listing
from ..._report.content.document import build_report
from ..._report.storage.auto_baseline import baseline_for
from ..._report.storage.folder import new_folder, write_report
from ..._report.storage.stored import load_report, reading, report_path
from ..inputs.cabling_plan import read_plan
from ..inputs.validation import checked_values
from ..run.lifecycle import checked_outputs

_JUDGING = {name for name, item in FIELDS.items() if item.metadata["rejudges"]}


def rejudge(stored: Path, variables: Json) -> tuple[Report, Path]:
    """A variable that is empty takes a stored setting away. Returns the new report and its folder."""
    given, path = checked_values(variables), report_path(stored)
    if fixed := given.keys() - _JUDGING:
        names = listing(PREFIX + name for name in fixed)
        raise PreflightError(
            f"{names} cannot change in a stored run. Only what judges it can: thresholds and the like."
        )
    old, touched = load_report(path), {name.removeprefix(PREFIX) for name in variables} & _JUDGING | {"exports"}
    shared, own = split_settings(given)

    def updated(settings: Json, new: Json) -> Json:
        return {**{name: value for name, value in settings.items() if name not in touched}, **new}

    with reading(path):
        settings = checked_outputs(updated(old.run.settings, shared))
        run = replace(old.run, settings=settings, rejudged_from=old.run.id)
        hosts = {name: replace(host, settings=updated(host.settings, own)) for name, host in old.records.items()}
        if "cabling" in touched:
            plan = read_plan(given["cabling"], hosts) if "cabling" in given else {}
            hosts = {name: replace(host, cabling=tuple(plan.get(name, ()))) for name, host in hosts.items()}
        baseline = baseline_for(run, path.parent.parent, {item.group for item in old.measurements})
        report = build_report(run, hosts, old.measurements, baseline)
    in_run_folder = path.parent.name.startswith("preflight-")
    beside, name = (path.parents[1], path.parent.name) if in_run_folder else (path.parent, path.stem)
    folder = new_folder(Path(given.get("report_dir", beside)).expanduser().absolute(), f"{name}-rejudged")
    write_report(folder, report, settings.get("exports", ()))
    return report, folder
