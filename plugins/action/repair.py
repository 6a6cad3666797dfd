from __future__ import annotations

import os

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..module_utils._core.text import listing
from ..modules.repair import DOCUMENTATION
from ..plugin_utils._controller.afterwards.reboots import RebootLog
from ..plugin_utils._controller.afterwards.repairing import (
    RepairPlan,
    plan_repair,
    reboot_through_scheduler,
    sentences,
    wait_until_back,
)
from ..plugin_utils._controller.run.janitor import lock_while_running
from ..plugin_utils._schedulers.choice import scheduler_named
from ..plugin_utils._schedulers.cluster import Cluster
from ..plugin_utils._service_tool import ServiceTool

_LOCK = ".repair.lock"


class ActionModule(ServiceTool):
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        if arguments["begun"]:
            return self._wait(arguments["begun"])
        records, log = self.records(arguments["report"]), RebootLog(self.reports())
        cluster = self.installed_scheduler(records.scheduler)
        if not self._task.check_mode and not lock_while_running(os.getppid(), self.reports() / _LOCK):
            self.show([f"Another repair is at work on {self.reports()}, so this one does nothing."])
            return self._begun(RepairPlan(), cluster)
        self.catch_up_with_janitors()
        plan = plan_repair(cluster, log, records, self.named(arguments["nodes"]), self.inventory())
        self.show(sentences("is not rebooted", plan.left))
        if not plan.to_reboot and not plan.rebooted and not plan.troubles:
            self.show(["No node is due for a reboot."])
        if self._task.check_mode:
            self._rehearse(plan, cluster)
            return {**self._begun(RepairPlan(left=plan.left), cluster), "changed": bool(plan.to_reboot)}
        self.show(f"{node} was rebooted by an earlier run, and is yet to be rechecked." for node in plan.rebooted)
        for node in plan.to_reboot:
            if node not in plan.over_ssh:
                self._reboot(node, plan, cluster, log)
        return self._begun(plan, cluster)

    def _rehearse(self, plan: RepairPlan, cluster: Cluster) -> None:
        for node in plan.to_reboot:
            way = "over SSH" if node in plan.over_ssh else f"through {cluster.name}"
            self.show([f"{node} would be rebooted {way}, rechecked, and resumed if it passes."])
        self.show(f"{node} has been rebooted. It would be rechecked once it is back." for node in plan.rebooted)
        self.show(sentences("could not be repaired", plan.troubles))

    def _reboot(self, node: str, plan: RepairPlan, cluster: Cluster, log: RebootLog) -> None:
        try:
            reboot_through_scheduler(cluster, log, node)
        except PreflightError as error:
            plan.troubles[node] = str(error)
        else:
            self.show([f"{node} is being rebooted through {cluster.name}."])

    def _begun(self, plan: RepairPlan, cluster: Cluster) -> Json:
        nodes = [node for node in (*plan.to_reboot, *plan.rebooted) if node not in plan.troubles]
        return {
            "changed": any(node not in plan.over_ssh for node in plan.to_reboot if node in nodes),
            "nodes": nodes,
            "over_ssh": {plan.over_ssh[node]: node for node in nodes if node in plan.over_ssh},
            "tested_as": plan.tested_as,
            "left": plan.left,
            "troubles": plan.troubles,
            "scheduler": cluster.name,
            "reports": str(self.reports().absolute()),
            "timeout_s": self.settings().reboot_timeout_s,
        }

    def _wait(self, begun: Json) -> Json:
        troubles, left = dict(begun["troubles"]), {}
        for host, node in begun["over_ssh"].items():
            registered = self.task_vars["hostvars"][host]
            result = {**registered.get("_preflight_asked", {}), **registered.get("_preflight_back", {})}
            if result.get("left"):
                left[node] = str(result["left"])
            elif not result.get("is_back"):
                troubles[node] = str(result.get("msg", "Ansible gave up on it"))
        nodes = [node for node in begun["nodes"] if node not in troubles and node not in left]
        troubles.update(wait_until_back(scheduler_named(begun["scheduler"]), nodes, begun["timeout_s"]))
        back = [node for node in nodes if node not in troubles]
        self.show(sentences("is not rebooted", left))
        self.show(f"{node} is back from its reboot." for node in back)
        self.show(sentences("could not be repaired", troubles))
        failure = f"{listing(troubles)} could not be repaired. See above." if troubles else ""
        return {"changed": False, "nodes": back, "troubles": troubles, "failure": failure}
