"""The steps of a run that happen once, on the controller: open it, plan it, report on it."""

from __future__ import annotations

import os
import secrets
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json, Member, Rail, from_json, without_collecting
from ...module_utils._core.settings import Settings
from ...module_utils._core.text import counted, listing
from ...module_utils._core.torch_builds import rocm_of
from .._diagnosis.job_settings import refusal
from .._diagnosis.layout import lay_out
from .._profiles.render import render
from .._report.document import build_report
from .._report.folder import check_exports, new_run_folder, write_report
from .._report.stored import load_baseline, report_path
from .journal import Journal
from .validation import run_settings, split_settings


def open_run(checked: Mapping[str, Json | None], *, scratch: str, controller_pid: int) -> Journal:
    """`checked` has every host of the play; `None` for one that Ansible has already given up on."""
    active = {host: result for host, result in checked.items() if result}
    shared = checked_outputs(run_settings(active))
    settings, started = Settings(**shared), datetime.now().astimezone()
    folder = new_run_folder(Path(settings.report_dir).expanduser().absolute(), len(checked), started)
    journal = Journal(tempfile.mkdtemp(prefix="preflight-", dir=scratch))
    run = {
        "id": f"{folder.name}-{os.urandom(3).hex()}",
        "folder": str(folder),
        "started": started.isoformat(timespec="seconds"),
        "deadline": time.monotonic() + settings.timeout_s,
        "settings": shared,
        "secret": secrets.token_hex(32),
        "controller_pid": controller_pid,
    }
    journal.put("run", value=run)
    journal.put("hosts", value=list(checked))
    for host, result in checked.items():
        if result:
            journal.put("settings", host, value=split_settings(result["settings"])[1])
            if why := result["settings"].get("unavailable"):
                journal.add_problem(host, "host.unavailable", f"It is out of service: {why}.")
        else:
            journal.add_problem(host, "setup.inspect", "Ansible had given up on it before the preflight began.")
    # From now on `latest` is this run, so it must never show good hosts that were not earned, even after kill -9.
    about = _about(journal, stopped="the run is still going, or was killed")
    write_report(folder, build_report(about, journal.hosts(), []))
    return journal


def checked_outputs(shared: Json) -> Json:
    """Refuse now what would fail at the end of the run. The baseline's path is resolved before `latest` moves."""
    check_exports(shared.get("exports", ()))
    if "baseline" not in shared:
        return shared
    load_baseline(shared["baseline"])
    return {**shared, "baseline": str(report_path(Path(shared["baseline"])))}


@without_collecting()
def plan(journal: Journal) -> list[str]:
    """Render each host's profile, and give those that passed inspection their place. Returns a line per group."""
    hosts = journal.hosts()
    for name, rails in lay_out(hosts, inspect=False).rails.items():
        settings = journal.settings(name)
        journal.put("rails", name, value=[vars(rail) for rail in rails])
        try:
            hosts[name] = replace(hosts[name], profile=render(settings.profile, hosts[name].facts, rails, settings.env))
            journal.put("profile", name, value=hosts[name].profile)
        except PreflightError as error:
            journal.add_problem(name, "setup.profile", f"Cannot render: {error}")
    layout = lay_out(hosts)
    groups = [group for group in layout.groups.values() if group.members]
    sizes = Counter(layout.group_of.values())
    journal.put("groups", value=[group.name for group in groups])
    for group in groups:
        members = [{**vars(member), "rails": list(map(vars, member.rails))} for member in group.members]
        journal.put("group", group.name, value={**vars(group), "members": members})
        refused = refusal(journal.settings(), group, absent=sizes[group.name] + sizes[""] - len(group.members))
        for member, as_json in zip(group.members, members):
            journal.put("place", member.name, value={"group": group.name, "member": as_json})
            gpus = len(hosts[member.name].facts["gpus"])
            if refused or member.ranks > gpus > 0:
                too_many = f"preflight_ranks_per_host is {member.ranks}, but it has {counted(gpus, 'GPU')}."
                journal.add_problem(member.name, "setup.layout", refused or too_many)
            elif "rail" in journal.settings().chosen_tests and not group.alone:
                _check_rails(journal, member, hosts[member.name].profile)
    return [f"group {g.name}: {counted(len(g.members), 'host')}, rails {listing(g.labels) or 'none'}" for g in groups]


def profile_for_torch(journal: Journal, host: str, torch: Json) -> Json | None:
    """The host's profile anew, if the torch in its venv calls for another than the host's own ROCm did."""
    rocm = rocm_of(torch)
    if not rocm:
        return None
    settings, before = journal.settings(host), journal.get("profile", host)
    rails = [from_json(Rail, rail) for rail in journal.get("rails", host)]
    rendered = render(settings.profile, journal.get("facts", host), rails, settings.env, torch_rocm=rocm)
    is_same = all(rendered[key] == before[key] for key in ("env", "plugin"))
    return None if is_same else rendered


def _check_rails(journal: Journal, member: Member, profile: Json | None) -> None:
    unusable = [rail.name for rail in member.rails if profile and not profile["rail_env"].get(rail.label)]
    if unusable or not member.rails:
        why = f"{listing(unusable)}: no interface with an IP address, which sockets need" if unusable else "none found"
        journal.add_problem(member.name, "setup.rails", f"Its rails cannot be tested ({why}).", "rails")


@without_collecting()
def report(journal: Journal) -> Json:
    """Judge what is known, and write the report."""
    about, settings = _about(journal, stopped=journal.get("stopped")), journal.settings()
    baseline, trouble = None, []
    try:
        baseline = load_baseline(settings.baseline)
    except PreflightError as error:  # it has gone since the run began, which must not lose the run
        trouble.append(str(error))
    document = build_report(about, journal.hosts(), journal.measurements(), baseline)
    document["output_errors"] += trouble
    write_report(journal.report_folder, document, settings.exports)
    return document


def _about(journal: Journal, *, stopped: str | None) -> Json:
    return {
        "id": journal.run["id"],
        "started": journal.run["started"],
        "duration_s": round(journal.settings().timeout_s - journal.seconds_left(), 1),
        "stopped": stopped,
        "settings": journal.run["settings"],
    }
