from __future__ import annotations

from pathlib import Path

from ..module_utils._core.records import Json
from ..modules.anonymize import DOCUMENTATION
from ..plugin_utils._adapter import Tool
from ..plugin_utils._report.anonymous.package import write_package


class ActionModule(Tool):
    _supports_check_mode = False
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        reports = Path(self.settings().report_dir) if self.variables().get("preflight_report_dir") else None
        package = write_package(self.stored_run(arguments["report"]), reports)
        self.show(package.summary())
        paths = {"folder": str(package.folder), "archive": str(package.archive), "key": str(package.key)}
        return {"changed": True, **paths, "left_out": package.left_out}
