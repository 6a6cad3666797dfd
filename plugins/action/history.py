from __future__ import annotations

from pathlib import Path

from ..module_utils._core.records import Json
from ..modules.history import DOCUMENTATION
from ..plugin_utils._adapter import Tool, plain
from ..plugin_utils._report.history.summary import read_history, write_history


class ActionModule(Tool):
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        usual = self.settings().report_dir
        reports = Path(arguments["reports"] or usual).expanduser().absolute()
        history = read_history(reports)
        self.show(history.markdown().splitlines())
        changed = not self._task.check_mode and write_history(reports, history)
        self.show([] if self._task.check_mode else [f"With plots: {reports / 'history.html'}"])
        found = {"offenders": history.offenders(), "flapping": history.flapping(), "trends": history.trends()}
        return {"changed": changed, "named_by_triage": plain(history.named_by_triage()), **plain(found)}
