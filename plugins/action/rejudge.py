from __future__ import annotations

from ..module_utils._core.records import Json
from ..modules.rejudge import DOCUMENTATION
from ..plugin_utils._adapter import Tool
from ..plugin_utils._console import show_summary
from ..plugin_utils._controller.afterwards.rejudge import rejudge
from ..plugin_utils._quiet import THE_SUMMARY, TOLD_BY
from ..plugin_utils._report.content.acceptance import still_open
from ..plugin_utils._report.content.problems import verdict_line
from ..plugin_utils._report.terminal import summary


class ActionModule(Tool):
    _supports_check_mode = False
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        report, folder = rejudge(self.stored_run(arguments["report"]), self.variables())
        show_summary(summary(report, folder, silent=self.settings().silent))
        result = {"changed": True, "folder": str(folder), "passed": report.passed}
        for name, why in still_open(report).items():
            return {**result, "failed": True, "msg": f"{name} is not accepted: {why}."}
        return {**result, "failed": not report.passed, "msg": verdict_line(report), TOLD_BY: THE_SUMMARY}
