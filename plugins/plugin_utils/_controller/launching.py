"""Launch one host's runner. The first host of a group to get that far becomes its leader."""

from __future__ import annotations

import base64
import fcntl
import json
from typing import Callable

from ...module_utils._core.records import Json
from ...module_utils._node.launch import digest_of
from .journal import Journal
from .watcher import Shell, start_watcher
from .zipapp import build_payload

Execute = Callable[[Json, float], Json]  # runs the module with these arguments, within so many seconds


def launch_runner(journal: Journal, host: str, execute: Execute, shell: Shell) -> Json:
    place = journal.get("place", host)
    if journal.get("finished", place["group"]):
        return {"skipped": True, "msg": "Its group is measured."}
    attempt = (place["group"], journal.get("attempt") or 1)
    with journal.path("election", *attempt).open("w") as election:
        fcntl.flock(election, fcntl.LOCK_EX)
        leader = journal.get("leader", *attempt)
        if leader is None:
            result = _launch(journal, host, execute, {"lead": _brief(journal, place["group"]), "leader_at": None})
            if "port" in result:
                journal.put("leader", *attempt, value={"host": host, "at": [result["address"], result["port"]]})
    if leader:
        result = _launch(journal, host, execute, {"lead": None, "leader_at": leader["at"]})
    elif "port" in result:
        start_watcher(journal, attempt, result, shell)
    if leader and result.get("check") == "setup.network":
        # Whose fault this is shows only when the others have tried too.
        journal.put("turned_away", host, attempt[1], value=result["msg"])
        return {"skipped": True, "msg": result["msg"]}
    if "port" in result:
        journal.put("launched", host, attempt[1], value=True)
    return result


def _brief(journal: Journal, name: str) -> Json:
    group = journal.get("group", name)
    return {
        "group": group,
        "expected": [member["name"] for member in group["members"] if not journal.has_problem(member["name"])],
        "measurements": journal.entries("measurements", name),
    }


def _launch(journal: Journal, host: str, execute: Execute, role: Json) -> Json:
    settings, facts, profile = journal.settings(host), journal.get("facts", host), journal.get("profile", host)
    attempt, payload = journal.get("attempt") or 1, build_payload()
    job = {
        **role,
        "name": f"{journal.run['id']}-{attempt}",
        "secret": journal.run["secret"],
        "settings": journal.run["settings"],
        "seconds_left": journal.seconds_left(),
        "member": journal.get("place", host)["member"],
        "address": facts["management"]["address"] if facts["management"] else "127.0.0.1",
        "gpus": facts["gpus"],
        "python": settings.python or journal.get("venv", host)["python"],
        "env": {**dict.fromkeys(profile["unset"]), **profile["env"]},
        "prepend": profile["prepend"],
        "rail_env": profile["rail_env"],
        "transport": profile["transport"],
        "work_dir": settings.work_dir,
        "payload_digest": digest_of(payload),
        "lock_wait_s": 2 * settings.host_timeout_s if attempt > 1 else 0,
        "answer_timeout_s": 2 * settings.host_timeout_s + 20,
    }
    arguments = {"job": json.dumps(job)}
    if job["payload_digest"] not in journal.get("payloads", host):
        arguments["payload"] = base64.b64encode(payload).decode()
    return execute(arguments, job["lock_wait_s"] + job["answer_timeout_s"])
