from __future__ import annotations

import os
from typing import ClassVar

from ansible import constants

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..module_utils._core.settings import Settings
from ..plugin_utils._adapter import Action, plain, show_progress, show_summary
from ..plugin_utils._controller import lifecycle
from ..plugin_utils._controller.journal import Journal
from ..plugin_utils._controller.validation import host_settings
from ..plugin_utils._controller.zipapp import build_payload
from ..plugin_utils._report.problems import verdict_line


class ActionModule(Action):
    _requires_connection = False
    options: ClassVar[Json] = {
        "step": {"required": True, "choices": ["validate", "open", "plan", "judge", "conclude"]},
        "run": {},
    }

    def perform(self, arguments: Json) -> Json:
        if arguments["step"] in ("validate", "open"):
            return self._validate() if arguments["step"] == "validate" else self._open()
        step = {"plan": self._plan, "judge": self._judge, "conclude": self._conclude}[arguments["step"]]
        return step(Journal(arguments["run"]))

    def _validate(self) -> Json:
        """It never fails, so that a mistake that all hosts share is reported once, by `open`."""
        try:
            return {"settings": plain(host_settings(self.preflight_variables()))}
        except PreflightError as error:
            return {"error": str(error)}

    def _open(self) -> Json:
        if not self.task_vars["groups"]["all"]:
            raise PreflightError(
                "The inventory is missing or has no hosts. "
                "Give one with -i, such as -i inventories/local for this machine."
            )
        active, hostvars = set(self.task_vars["ansible_play_batch"]), self.task_vars["hostvars"]
        checked = {
            str(host): plain(hostvars[host]["_preflight_settings"]) if host in active else None
            for host in self.task_vars["ansible_play_hosts_all"]
        }
        scratch = constants.DEFAULT_LOCAL_TMP
        journal = lifecycle.open_run(checked, scratch=scratch, controller_pid=os.getppid())
        measures = bool(journal.settings().chosen_tests)
        if measures:
            journal.path("payload").write_bytes(build_payload())
        builds = any(result and Settings(**result["settings"]).needs_venv for result in checked.values())
        return {"preflight_journal": str(journal.folder), "measures": measures, "builds_venv": builds}

    def _plan(self, journal: Journal) -> Json:
        for line in lifecycle.plan(journal):
            show_progress(journal, line)
        return {}

    def _judge(self, journal: Journal) -> Json:
        report = lifecycle.report(journal)
        skipped = [item for item in report["measurements"] if item["status"] == "skipped"]  # all the summary needs
        hosts: Json = {
            name: {**host, "facts": None, "after": None, "rails": []} for name, host in report["hosts"].items()
        }
        journal.put("report", value={**report, "hosts": hosts, "measurements": skipped})
        failing = {
            name: f"{name} is {host['verdict']}." for name, host in report["hosts"].items() if host["verdict"] != "good"
        }
        if journal.settings().min_good or not failing:  # a run can fail although every host is good
            failing = {**dict.fromkeys(report["hosts"], verdict_line(report)), **failing}
        for name, reason in failing.items() if not report["passed"] else ():
            journal.put("fails", name, value=reason)
        if not journal.get("callback"):
            show_summary(report, journal.report_folder, silent=journal.settings().silent)
        return {"passed": report["passed"], "folder": journal.run["folder"]}

    def _conclude(self, journal: Journal) -> Json:
        reason = journal.get("fails", self.host)
        return {"failed": True, "msg": reason} if reason else {}
