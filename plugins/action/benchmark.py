from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..module_utils._core.settings import Settings
from ..modules.benchmark import DOCUMENTATION
from ..plugin_utils._adapter import HostStep
from ..plugin_utils._console import show_progress
from ..plugin_utils._controller.run.collecting import collect
from ..plugin_utils._controller.run.journal import Journal
from ..plugin_utils._controller.run.launching import Transport, launch_runner
from ..plugin_utils._profiles.render import env_files


class ActionModule(HostStep):
    check = "setup.launch"
    stage = "launch"
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        journal = Journal(arguments["run"])
        if self._task.check_mode:
            journal.stop("check mode sends no traffic")
            return {"skipped": True, "again": False}
        if arguments["state"] == "collected":
            return {"again": collect(journal, partial(show_progress, journal))}
        return super().perform(arguments)

    def alone(self, arguments: Json) -> Json:
        raise PreflightError("benchmark needs an open run; use the gpufleet.preflight.preflight role.")

    def applies(self, journal: Journal) -> bool:
        return journal.assignment.has(self.host)

    def in_run(self, journal: Journal, settings: Settings) -> Json:
        in_foreground = getattr(self._connection, "step_command", None)
        transport = Transport(partial(self._launch, journal), self.shell, self.send_files, in_foreground)
        return launch_runner(journal, self.host, transport)

    def _launch(self, journal: Journal, request: Json, work_s: float) -> Json:
        profile = journal.profile.take(self.host)
        if profile.env_file or not journal.writes_environment_at_launch(self.host):
            return self.step("benchmark", request, work_s)
        files = env_files(profile, journal.settings(self.host))
        result = self.step("benchmark", {**request, "env_files": files}, work_s, secrets=files["secrets"])
        written = result.pop("env_files", {})
        paths = {name: written.get(name) for name in ("env_file", "conf_file")}
        journal.profile.put(self.host, value=replace(profile, **paths))
        return {**result, "diff": written["diff"]} if "diff" in written else result
