from __future__ import annotations

from functools import partial

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..module_utils._core.settings import Settings
from ..modules.benchmark import DOCUMENTATION
from ..plugin_utils._adapter import HostStep, show_progress
from ..plugin_utils._controller.collecting import collect
from ..plugin_utils._controller.journal import Journal
from ..plugin_utils._controller.launching import Transport, launch_runner


class ActionModule(HostStep):
    check = "setup.launch"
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
        transport = Transport(partial(self.step, "benchmark"), self.shell, self.send_files, in_foreground)
        return launch_runner(journal, self.host, transport)
