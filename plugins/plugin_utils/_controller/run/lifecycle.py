"""The steps of a run that happen once, on the controller: open it, plan it, report on it."""

from __future__ import annotations

import os
import secrets
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.facts import Torch
from ....module_utils._core.records import Group, HostRecord, Json, Member, RenderedProfile, without_collecting
from ....module_utils._core.report import Report, Run
from ....module_utils._core.settings import PREFIX, Settings, run_settings, split_settings, whole_settings
from ....module_utils._core.suite import TESTS
from ....module_utils._core.text import counted, duration, listing
from ....module_utils._core.torch_builds import rocm_of
from ..._diagnosis.cluster.arrangement import arrange
from ..._diagnosis.cluster.layout import lay_out
from ..._diagnosis.verdict.baseline import AUTO
from ..._diagnosis.verdict.job_settings import misfit
from ..._diagnosis.verdict.snapshot import Snapshot
from ..._profiles.render import render
from ..._report.content.document import build_report
from ..._report.content.naming import group_name
from ..._report.storage.auto_baseline import baseline_for
from ..._report.storage.folder import check_exports, check_writable, new_run_folder, write_report
from ..._report.storage.other_disks import write_or_keep
from ..._report.storage.runs import prune, reached_nobody
from ..._report.storage.stored import load_baseline, reading, report_path
from ..inputs.amending import as_in_the_amended_run
from ..inputs.cabling_plan import read_plan
from ..inputs.pushed_files import files_at
from ..inputs.validation import shared_values, too_few_hosts
from .janitor import when_either_is_gone
from .journal import Assignment, Journal, OpenRun
from .journal_folders import JournalFolder, erase_abandoned
from .progress import Progress

_INTERIM_EVERY_S = 60


@without_collecting()
def open_run(
    checked: Mapping[str, Json | None],
    *,
    scratch: str,
    controller_pid: int,
    groups_left_out: Collection[str] = (),
    pushes: bool = True,
    scheduler: str | None = None,
) -> Journal:
    """`checked` has every host of the play; `None` for one that Ansible has already given up on."""
    active, earlier_sheet = as_in_the_amended_run({host: result for host, result in checked.items() if result})
    shared = checked_outputs(shared_values(active))
    cabling = read_plan(shared["cabling"], checked) if "cabling" in shared else {}
    settings, started = run_settings(shared), datetime.now().astimezone()
    by_host = [whole_settings({}, result["settings"]) for result in active.values()]
    sources = {source for own in by_host for payload in own.payloads_by_name.values() for source in payload.push}
    pushed = {source: files_at(source) for source in sources} if pushes else {}
    folder = new_run_folder(Path(settings.report_dir).expanduser().absolute(), len(checked), started)
    journal = _new_journal(Path(scratch), controller_pid)
    run = OpenRun(
        id=f"{folder.name}-{os.urandom(3).hex()}",
        folder=str(folder),
        started=started.isoformat(timespec="seconds"),
        deadline=time.monotonic() + settings.whole_timeout_s,
        settings=shared,
        hosts=tuple(checked),
        secret=secrets.token_hex(32),
        controller_pid=controller_pid,
        groups_left_out=tuple(sorted(groups_left_out)),
        tests=_tests_of(by_host),
        scheduler=scheduler,
    )
    for source, files in pushed.items():
        journal.pushed.put(source, value=files)
    journal.opened.put(value=run)
    if earlier_sheet:
        journal.earlier_sheet.put(value=earlier_sheet)
    for host, rows in cabling.items():
        journal.cabling.put(host, value=rows)
    own_settings = {}
    for host in checked:
        if result := active.get(host):
            own_settings[host] = {name: value for name, value in result["settings"].items() if name not in shared}
            if why := result["settings"].get("unavailable"):
                journal.add_problem(host, "host.unavailable", f"It is out of service: {why}.")
        else:
            journal.add_problem(host, "setup.inspect", "An earlier task of the playbook failed or could not reach it.")
    journal.own_settings.put_each(own_settings)
    # From now on `latest` is this run, so it must never show good hosts that were not earned, even after kill -9.
    so_far = _so_far(journal, stopped="the run is still going, or was killed", interim=True)
    write_report(folder, build_report(so_far, journal.hosts(), []), pages=False)
    return journal


def _new_journal(scratch: Path, controller_pid: int) -> Journal:
    erase_abandoned(scratch)
    folder = JournalFolder.make(scratch, controller_pid)
    when_either_is_gone(controller_pid, folder.path, partial(_wind_up, folder))
    return Journal(folder.path)


@without_collecting()
def _wind_up(folder: JournalFolder) -> None:
    """Erase the journal. If the controller was killed, write the report of what it had measured."""
    journal = Journal(folder.path)
    try:
        if journal.reported.has() or not journal.opened.has():
            return
        run = _so_far(journal, stopped=journal.stopped.get() or "the controller was killed")
        document = _judged(journal, run)
    finally:
        folder.erase()  # before the report, whose disk may hang
    if journal.report_folder.exists():  # whoever has deleted it wants no report
        write_or_keep(journal.report_folder, document, ())


def _tests_of(hosts: Iterable[Settings]) -> tuple[str, ...]:
    chosen = dict.fromkeys(test for own in hosts for test in own.chosen_tests)
    return tuple(sorted(chosen, key=lambda test: TESTS.index(test) if test in TESTS else len(TESTS)))


def rehearse(checked: Mapping[str, Json]) -> list[str]:
    """Refuse what `open_run` would, and say what the run would do. Nothing is written."""
    checked = as_in_the_amended_run(checked)[0]
    settings = run_settings(checked_outputs(shared_values(checked)))
    if settings.cabling:
        read_plan(settings.cabling, checked)
    reports = Path(settings.report_dir).expanduser().absolute()
    check_writable(reports)
    if too_few := too_few_hosts(settings, len(checked)):
        raise PreflightError(too_few)
    building = [host for host, own in checked.items() if whole_settings(*split_settings(own["settings"])).needs_venv]
    tests = _tests_of(whole_settings({}, own["settings"]) for own in checked.values())
    traffic = f"run {', '.join(tests)}" if tests else "send no traffic"
    traffic += f", and then soak for {duration(settings.soak)}" if settings.soak else ""
    hosts = f"{counted(len(checked), 'host')} ({listing(checked)})"
    lines = [f"The settings are valid. A run would inspect {hosts}, and {traffic}."]
    given = {PREFIX + name for own in checked.values() for name in own["settings"]}
    lines.append(f"Settings that are given: {listing(given, most=len(given)) or 'none'}.")
    if building:
        lines.append(f"It would build or reuse a venv on {listing(building)}.")
    lines.append(f"It would write each host's NCCL environment, and a report in {reports}.")
    return [*lines, "Check mode: no host was contacted, and nothing was tested or written."]


def checked_outputs(shared: Json) -> Json:
    """Refuse now what would fail at the end of the run. The baseline's path is resolved before `latest` moves."""
    check_exports(shared.get("exports", ()))
    if "baseline" not in shared:
        return shared
    if shared["baseline"].lower() == AUTO:
        return {**shared, "baseline": AUTO}
    load_baseline(shared["baseline"])
    return {**shared, "baseline": str(report_path(Path(shared["baseline"])))}


@without_collecting()
def plan(journal: Journal) -> list[Progress]:
    """Render each host's profile, and give those that passed inspection their part. Returns what to say of it."""
    hosts = journal.hosts()
    settings = _so_far(journal, stopped=None).settings_of(hosts)
    arranged = arrange(hosts, settings)
    journal.arranged.put(value=arranged)
    profiles = {}
    for name, rails in arranged.rails.items():
        try:
            profiles[name] = render(settings[name].profile, arranged.facts[name], rails, settings[name].env)
        except PreflightError as error:
            journal.add_problem(name, "setup.profile", f"Cannot render: {error}")
        else:
            hosts[name] = replace(hosts[name], profile=profiles[name])
    journal.rails.put_each(arranged.rails)
    journal.profile.put_each(profiles)
    layout = lay_out(hosts, settings, arranged, groups_left_out=journal.run.groups_left_out, before_traffic=True)
    journal.inspected.put(value=layout.inspected)
    groups = [group for group in layout.groups.values() if group.members]
    sizes = Counter(layout.group_of.values())
    measured = [group for group in groups if settings[group.members[0].name].chosen_tests]
    journal.group_names.put(value=[group.name for group in measured])
    for group in measured:
        _assign(journal, group, hosts, absent=sizes[group.name] + sizes[""] - len(group.members))
    return [Progress(_in_words(groups))] if groups else []


def _in_words(groups: Sequence[Group]) -> str:
    """A node group is not a group of the inventory, so the line says what its hosts have in common."""
    if len(groups) > 1:
        names = listing((f"“{group.name}” ({counted(len(group.members), 'host')})" for group in groups), most=4)
        return f"hosts are compared within {len(groups)} node groups: {names}"
    (group,) = groups
    hosts = f"{counted(len(group.members), 'host')} {'with' if group.gpus else 'without'} GPUs"
    return f"node {group_name(group.name)} has {hosts}; rails: {listing(group.labels) or 'none'}"


def _assign(journal: Journal, group: Group, hosts: Mapping[str, HostRecord], *, absent: int) -> None:
    journal.group.put(group.name, value=group)
    settings = journal.settings(group.members[0].name)
    refused = misfit(settings, group, absent=absent)
    tests_rails = settings.rail_test and not group.alone
    journal.assignment.put_each({each.name: Assignment(group.name, replace(each, name="")) for each in group.members})
    for member in group.members:
        host = hosts[member.name]
        gpus = len(host.facts["gpus"]) if host.facts else 0
        if refused:
            journal.add_problem(member.name, "setup.layout", refused)
        elif member.ranks > gpus > 0:
            message = f"preflight_ranks_per_host is {member.ranks}, but it has {counted(gpus, 'GPU')}."
            journal.add_problem(member.name, "setup.layout", message)
        elif tests_rails:
            _check_rails(journal, member, host.profile)


def _check_rails(journal: Journal, member: Member, profile: RenderedProfile | None) -> None:
    unusable = [rail.name for rail in member.rails if profile and not profile.rail_env.get(rail.label)]
    if unusable or not member.rails:
        why = f"{listing(unusable)}: no interface with an IP address, which sockets need" if unusable else "none found"
        journal.add_problem(member.name, "setup.rails", f"Its rails cannot be tested ({why}).", "rails")


def profile_for_torch(journal: Journal, host: str, torch: Torch) -> RenderedProfile | None:
    """The host's profile anew, if the torch in its venv calls for another than the host's own ROCm did."""
    rocm = rocm_of(torch)
    if not rocm:
        return None
    settings, before = journal.settings(host), journal.profile.take(host)
    now = render(settings.profile, journal.facts.take(host), journal.rails.take(host), settings.env, torch_rocm=rocm)
    if (now.env, now.plugin) == (before.env, before.plugin):
        return None
    journal.inspected.put(value={})
    return now


@without_collecting()
def report(journal: Journal) -> Report:
    """Judge what is known, and write the last report. The verdict is returned even if every disk is full."""
    run = _so_far(journal, stopped=journal.stopped.get())
    document = write_or_keep(journal.report_folder, _against_its_baseline(journal, run), journal.shared.exports)
    with suppress(OSError):
        journal.reported.put(value=True)
    if run.shared.keep and not run.stopped and not document.unwritten and not reached_nobody(document):
        spared = {journal.report_folder.resolve(), Path(run.shared.baseline or "").parent}
        prune(journal.report_folder.parent, run.shared.keep, spared=spared)
    return document


def _against_its_baseline(journal: Journal, run: Run) -> Report:
    """A baseline that has gone since the run began, or that is damaged, must not lose the run."""
    if not run.shared.baseline:
        return _judged(journal, run)
    groups = set(journal.group_names.get() or ())
    trouble: list[str] = []
    try:
        with reading(f"the baseline {run.shared.baseline}"):
            document = _judged(journal, run, baseline_for(run, journal.report_folder.parent, groups, trouble))
    except PreflightError as error:
        trouble.append(str(error))
        document = _judged(journal, run)
    return replace(document, output_errors=trouble)


def _judged(journal: Journal, run: Run, baseline: Snapshot | None = None) -> Report:
    arranged, inspected = journal.arranged.get(), journal.inspected.get()
    return build_report(run, journal.hosts(arranged), journal.measurements(), baseline, inspected, arranged)


class InterimReports:
    """Keeps the report of a soak up to date, without spending more than a fifth of the time on it."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._not_before_s = journal, 0.0

    def write_if_due(self) -> None:
        journal, started_s = self._journal, time.monotonic()
        if started_s >= self._not_before_s and any(map(journal.soak.has, journal.group_names.take())):
            self._write()
            usual_s = min(_INTERIM_EVERY_S, journal.shared.soak / 4)
            self._not_before_s = started_s + max(usual_s, 5 * (time.monotonic() - started_s))

    @without_collecting()
    def _write(self) -> None:
        journal = self._journal
        run = _so_far(journal, stopped="the soak is still going, or was killed", interim=True)
        document = _judged(journal, run)
        with suppress(PreflightError):  # the soak goes on, and its last report says what is wrong with the disk
            write_report(journal.report_folder, document)


def _so_far(journal: Journal, *, stopped: str | None, interim: bool = False) -> Run:
    run = journal.run
    return Run(
        id=run.id,
        started=run.started,
        duration_s=round(journal.shared.whole_timeout_s - journal.seconds_left(), 1),
        stopped=stopped,
        settings=run.settings,
        groups_left_out=run.groups_left_out,
        tests=run.tests,
        scheduler=run.scheduler,
        soaks=journal.soaks(),
        earlier_sheet=journal.earlier_sheet.get(),
        interim=interim,
    )
