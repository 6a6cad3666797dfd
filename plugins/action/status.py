from __future__ import annotations

from ..module_utils._core.records import Json
from ..modules.status import DOCUMENTATION
from ..plugin_utils._controller.afterwards.reboots import RebootLog
from ..plugin_utils._controller.afterwards.status import Status, about_a_failure
from ..plugin_utils._controller.run.janitor import janitors_failures
from ..plugin_utils._service_tool import ServiceTool


class ActionModule(ServiceTool):
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        records, commands = self.records(arguments["report"]), self.commands()
        failures = list(janitors_failures(self.reports()))
        for failure in failures:  # first, because the scheduler may be as silent to us as it was to the janitor
            self.show(about_a_failure(failure, commands))
        cluster = self.installed_scheduler(records.scheduler)
        status = Status(cluster, records, RebootLog(self.reports()), commands, self.settings().drain_share)
        entries = status.entries()
        self.show([*records.unreadable, status.headline()])
        for entry in entries:
            self.show(entry.lines())
        result = {"changed": False, "nodes": [vars(entry) for entry in entries]}
        if failures:
            return {**result, "failed": True, "msg": "An interrupted run has not been cleaned up. See above."}
        return result
