"""Launch one host's runner. The first host of a group to get that far becomes its leader."""

from __future__ import annotations

import base64
import fcntl
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Callable

from ...module_utils._core.records import Json
from ...module_utils._node.launch import digest_of, start_runner
from .job import leader_brief, runner_job
from .journal import Journal
from .watcher import Shell, start_watcher


@dataclass(frozen=True)
class Transport:
    execute: Callable[[Json, float], Json]  # runs the module with these arguments, within so many seconds
    shell: Shell
    # Where a detached process would be killed, as in Slurm: the local command that runs one on the host.
    in_foreground: Callable[[Sequence[str]], list[str]] | None


def launch_runner(journal: Journal, host: str, transport: Transport) -> Json:
    place = journal.get("place", host)
    if journal.get("finished", place["group"]):
        return {"skipped": True, "msg": "Its group is measured."}
    attempt = (place["group"], journal.get("attempt") or 1)
    with journal.path("election", *attempt).open("w") as election:
        fcntl.flock(election, fcntl.LOCK_EX)
        leader = journal.get("leader", *attempt)
        if leader is None:
            result = _launch(
                journal, host, transport, {"lead": leader_brief(journal, place["group"]), "leader_at": None}
            )
            if "port" in result:
                journal.put("leader", *attempt, value={"host": host, "at": [result["address"], result["port"]]})
    if leader:
        result = _launch(journal, host, transport, {"lead": None, "leader_at": leader["at"]})
    elif "port" in result:
        start_watcher(journal, attempt, result, transport.shell)
    if leader and result.get("check") == "setup.network":
        # Whose fault this is shows only when the others have tried too.
        journal.put("turned_away", host, attempt[1], value=result["msg"])
        return {"skipped": True, "msg": result["msg"]}
    if "port" in result:
        journal.put("launched", host, attempt[1], value=True)
    return result


def _launch(journal: Journal, host: str, transport: Transport, role: Json) -> Json:
    settings, attempt = journal.settings(host), journal.get("attempt") or 1
    payload, member = journal.path("payload").read_bytes(), journal.get("place", host)["member"]
    job = {
        **runner_job(settings, journal.get("facts", host), journal.get("profile", host), member),
        **role,
        **(journal.get("venv", host) or {}),
        "name": f"{journal.run['id']}-{attempt}",
        "secret": journal.run["secret"],
        "settings": journal.run["settings"],
        "seconds_left": journal.seconds_left(),
        "payload_digest": digest_of(payload),
        "lock_wait_s": 2 * settings.host_timeout_s if attempt > 1 else 0,
        "started_from_outside": bool(transport.in_foreground),
    }
    arguments = {"job": json.dumps(job)}
    if job["payload_digest"] not in journal.get("payloads", host):
        arguments["payload"] = base64.b64encode(payload).decode()
    result = transport.execute(arguments, job["lock_wait_s"] + job["answer_timeout_s"])
    if transport.in_foreground and "command" in result:
        command = transport.in_foreground(result["command"])
        return start_runner(job, result, command=command, log=journal.path("step", host, attempt))
    return result
