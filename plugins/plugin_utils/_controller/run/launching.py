"""Launch one host's runner. The first host of a group to get that far becomes its leader."""

from __future__ import annotations

import base64
import fcntl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Callable

from ....module_utils._core.job import Job
from ....module_utils._core.records import Json
from ....module_utils._node.launch import digest_of, start_runner
from ..inputs.pushed_files import small_files_at
from .job import environments_of, hardware_of, launch_of
from .journal import Elected, Journal
from .kept_shell import KeptShell
from .watcher import Shell, start_watcher, start_witness

_STORING_S = 300


@dataclass(frozen=True)
class Transport:
    execute: Callable[[Json, float], Json]  # runs the host's step with this request, within so many seconds
    shell: Shell
    send: Callable[[Mapping[str, str], float], dict[str, str]]  # files by name; returns where each has arrived
    # Where a detached process would be killed, as in Slurm: the local command that runs one on the host.
    in_foreground: Callable[[Sequence[str]], list[str]] | None

    def shell_for_many_calls(self) -> Shell:
        return KeptShell(self.in_foreground) if self.in_foreground else self.shell


def launch_runner(journal: Journal, host: str, transport: Transport) -> Json:
    group = journal.assignment.take(host).group
    attempt = journal.attempt(group)
    if journal.finished.has(group) or journal.all_launched.has(group, attempt):
        return {"skipped": True, "msg": "Its group is measured, or has its leader."}
    job = _job(journal, host, attempt, from_outside=bool(transport.in_foreground))
    sent = _send_files(journal, job, transport)  # before the election, for which the other hosts wait
    with journal.leader.path(group, attempt).with_suffix(".election").open("w") as election:
        fcntl.flock(election, fcntl.LOCK_EX)
        leader = journal.leader.get(group, attempt)
        if leader is None:
            result = _launch(journal, replace(job, lead=journal.leader_brief(group)), transport, sent)
            if "port" in result:
                journal.leader.put(group, attempt, value=Elected(host, result["address"], result["port"]))
    if leader:
        result = _launch(journal, replace(job, leader_at=(leader.address, leader.port)), transport, sent)
        if "port" in result and journal.shared.soak:
            start_witness(journal, group, attempt, result, transport.shell_for_many_calls())
    elif "port" in result:
        start_watcher(journal, group, attempt, result, transport.shell_for_many_calls())
    if leader and result.get("check") == "setup.network":
        # Whose fault this is shows only when the others have tried too.
        journal.turned_away.put(host, attempt, value=result["msg"])
        return {"skipped": True, "msg": result["msg"]}
    if "port" in result:
        journal.launched.put(host, attempt, value=True)
    return result


def _sources(journal: Journal, host: str) -> dict[str, str]:
    """Of its payloads' files, by digest."""
    return {file.digest: file.source for own in journal.files_of(host).values() for file in own}


def _send_files(journal: Journal, job: Job, transport: Transport) -> dict[str, str]:
    """Those that it lacks, by digest."""
    host = job.member.name
    present = {*journal.payloads.take(host), *job.small_files}
    lacking = {digest: source for digest, source in _sources(journal, host).items() if digest not in present}
    return transport.send(lacking, journal.seconds_left()) if lacking else {}


def _job(journal: Journal, host: str, attempt: int, *, from_outside: bool) -> Job:
    settings, member = journal.settings(host), journal.assignment.take(host).member(host)
    launch = launch_of(
        settings, name=f"{journal.run.id}-{attempt}", payload_digest=digest_of(journal.payload.read_bytes())
    )
    launch = replace(
        launch,
        python=journal.venv_python.get(host) or launch.python,
        lock_wait_s=2 * settings.host_timeout_s if attempt > 1 else 0,
        resumes=journal.run.id if attempt > 1 else None,
        from_outside=from_outside,
    )
    return Job(
        member=member,
        hardware=hardware_of(journal.facts.take(host), member),
        profile=journal.profile.take(host),
        shared_settings=journal.run.settings,
        own_settings=journal.own_settings.take(host),
        launch=launch,
        secret=journal.run.secret,
        seconds_left=journal.seconds_left(),
        files={name: {file.name: file.digest for file in own} for name, own in journal.files_of(host).items()},
        small_files=small_files_at(_sources(journal, host)),
        environments=environments_of(settings, journal.profile.take(host)),
    )


def _launch(journal: Journal, job: Job, transport: Transport, sent: Mapping[str, str]) -> Json:
    host, launch = job.member.name, job.launch
    job = replace(job, seconds_left=journal.seconds_left())  # the election may have taken a while
    has_it = launch.payload_digest in journal.payloads.take(host)
    payload = "" if has_it else base64.b64encode(journal.payload.read_bytes()).decode()
    storing_s = _STORING_S if sent else 0
    request = {"job": job, "payload": payload, "files": sent}
    result = transport.execute(request, launch.lock_wait_s + launch.answer_timeout_s + storing_s)
    if sent and "folder" in result:
        journal.payloads.put(host, value=[*journal.payloads.take(host), *sent])
        result["pushed"] = True
    if transport.in_foreground and "command" in result:
        log = journal.launched.path(host, launch.name).with_suffix(".log")
        return start_runner(job, result, command=transport.in_foreground(result["command"]), log=log)
    return result
