from __future__ import annotations

from pathlib import Path

from ansible import constants

from ..module_utils._core.records import Json
from ..module_utils._core.settings import Settings
from ..modules.venv import DOCUMENTATION
from ..plugin_utils._adapter import HostStep, plain
from ..plugin_utils._console import counting_down
from ..plugin_utils._controller.run.journal import Journal
from ..plugin_utils._controller.run.lifecycle import profile_for_torch


class ActionModule(HostStep):
    check = "setup.venv"
    stage = "venv"
    documentation = DOCUMENTATION

    def alone(self, arguments: Json) -> Json:
        settings = self.settings_from(arguments, path="venv")
        return self._build(settings, settings.timeout_s)

    def applies(self, journal: Journal) -> bool:
        return journal.assignment.has(self.host) and journal.settings(self.host).needs_venv

    def in_run(self, journal: Journal, settings: Settings) -> Json:
        with counting_down(journal, self.stage):
            result = self._build(settings, journal.seconds_left())
        if result.get("python"):
            journal.venv_python.put(self.host, value=result["python"])
        refitted = profile_for_torch(journal, self.host, plain(result["torch"])) if result.get("torch") else None
        return {**self.apply_profile(journal, refitted, settings), "changed": True} if refitted else result

    def _build(self, settings: Settings, timeout_s: float) -> Json:
        session = Path(constants.DEFAULT_LOCAL_TMP).name
        arguments = {
            "path": settings.venv,
            "requirements": settings.requirements,
            "index_url": settings.index_url,
            "wheel_dir": settings.wheel_dir,
            "timeout_s": timeout_s,
            # The same for all hosts of this task, and for no other task.
            "build_id": f"{session}-{self._task._uuid}",
        }
        secrets = [settings.index_url] if settings.index_url else []  # it may hold a password
        return self.step("venv", arguments, timeout_s, secrets=secrets)
