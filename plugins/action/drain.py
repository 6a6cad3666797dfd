from __future__ import annotations

from ..module_utils._core.records import Json
from ..modules.drain import DOCUMENTATION
from ..plugin_utils._adapter import Tool
from ..plugin_utils._report.stored import load_report
from ..plugin_utils._slurm.commands import nodes
from ..plugin_utils._slurm.drain import plan_drain, plan_resume


class ActionModule(Tool):
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        state, most_share = arguments["state"], self.settings().drain_share
        report = load_report(self.stored_run(arguments["report"]))
        plan = (
            plan_drain(report, nodes(), most_share=most_share) if state == "drained" else plan_resume(report, nodes())
        )
        if not self._task.check_mode:
            plan.apply()
        done = f"would be {state}" if self._task.check_mode else f"is {state}"
        self.show([f"{name} {done}." for name in plan.updates] or [f"No node {done}."])
        self.show(f"{name} is left as it is: {why}." for name, why in plan.left.items())
        return {"changed": bool(plan.updates), "nodes": list(plan.updates), "left": plan.left}
