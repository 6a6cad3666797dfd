from __future__ import annotations

from pathlib import Path

from ..module_utils._core.records import Json
from ..modules.payload import DOCUMENTATION
from ..plugin_utils._adapter import Tool
from ..plugin_utils._controller.inputs.validation import checked_values
from ..plugin_utils._controller.run.zipapp import write_payload


class ActionModule(Tool):
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        payloads = checked_values(self.variables()).get("payloads", ())
        dest = Path(arguments["dest"]).expanduser().absolute()
        changed = write_payload(dest, check_mode=self._task.check_mode, payloads=payloads)
        self.show([f"Bundle: {dest}"])
        return {"changed": changed, "dest": str(dest)}
