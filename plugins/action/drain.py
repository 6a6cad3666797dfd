from __future__ import annotations

from ..module_utils._core.records import Json
from ..modules.drain import DOCUMENTATION
from ..plugin_utils._adapter import Tool
from ..plugin_utils._report.storage.stored import load_report
from ..plugin_utils._schedulers.policy import plan_drain, plan_resume


class ActionModule(Tool):
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        state, report = arguments["state"], load_report(self.stored_run(arguments["report"]))
        scheduler = self.scheduler(report.run.scheduler)
        if state == "drained":
            plan = plan_drain(report, scheduler, most_share=self.settings().drain_share)
        else:
            plan = plan_resume(report, scheduler)
        if not self._task.check_mode:
            plan.apply(scheduler)
        done = f"would be {state}" if self._task.check_mode else f"is {state}"
        self.show([f"{name} {done}." for name in plan.marks] or [f"No node {done}."])
        self.show(plan.reasons())
        return {"changed": bool(plan.marks), "nodes": list(plan.marks), "left": plan.left}
