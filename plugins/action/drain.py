from __future__ import annotations

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..module_utils._core.report import Report
from ..module_utils._core.text import listing
from ..modules.drain import DOCUMENTATION
from ..plugin_utils._report.storage.runs import reached_nobody
from ..plugin_utils._report.storage.stored import load_report
from ..plugin_utils._schedulers.cluster import Cluster
from ..plugin_utils._schedulers.policy import Plan, held_after, node_of, plan_drain, plan_drain_by_name, plan_resume
from ..plugin_utils._service_tool import ServiceTool


class ActionModule(ServiceTool):
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        self.warn_of_janitors()
        state = arguments["state"]
        if arguments["nodes"] is not None or arguments["reason"] is not None:
            return self._by_name(arguments)
        report = load_report(self.stored_run(arguments["report"]))
        cluster = self.scheduler(report.run.scheduler)
        if state == "resumed":
            return self._carry_out(plan_resume(report, cluster), cluster, state)
        plan = plan_drain(report, cluster, most_share=self.settings().drain_share)
        result = self._carry_out(plan, cluster, state)
        self._tell_of_the_unreachable(report, plan, cluster)
        return result

    def _by_name(self, arguments: Json) -> Json:
        reason = (arguments["reason"] or "").strip()
        if arguments["state"] != "drained":
            raise PreflightError("Hosts are not resumed by name, because they must pass a test. Use recheck.")
        if arguments["nodes"] is None or not reason:
            raise PreflightError("To drain hosts by name, give both preflight_nodes and preflight_reason.")
        if "_raw_params" in self.task_vars:
            raise PreflightError(
                f"Ansible has cut the reason short after '{reason}'. Give it as -e \"preflight_reason='two words'\"."
            )
        records = self.records(arguments["report"])
        cluster = self.scheduler(records.scheduler)
        nodes, retests = cluster.standings(), {}
        for name in self.named(arguments["nodes"]):
            seen = records.last(name, nodes)  # it knows the node of a host that the inventory calls otherwise
            retests[(seen and seen.node_in(nodes)) or name] = records.retest_without_a_finding(name, nodes)
        plan = plan_drain_by_name(retests, reason, cluster, most_share=self.settings().drain_share)
        result = self._carry_out(plan, cluster, "drained")
        busy = [node for node, activity in cluster.activities().items() if activity.is_busy and node in plan.marks]
        self.show(f"{node} still runs a job, which a drain does not end." for node in busy)
        if plan.marks and not self._task.check_mode:
            self.show(["After the repair, this is the way back:", f"  {self.commands().line('recheck', plan.marks)}"])
        return result

    def _carry_out(self, plan: Plan, cluster: Cluster, state: str) -> Json:
        if not self._task.check_mode:
            plan.apply(cluster)
        done = f"would be {state}" if self._task.check_mode else f"is {state}"
        self.show([f"{name} {done}." for name in plan.marks] or [f"No node {done}."])
        self.show(plan.reasons())
        return {"changed": bool(plan.marks), "nodes": list(plan.marks), "left": plan.left}

    def _tell_of_the_unreachable(self, report: Report, plan: Plan, cluster: Cluster) -> None:
        if reached_nobody(report):
            self.show(["This run reached no host, so it says nothing about any. Check its inventory and its access."])
            return
        nodes, in_service = cluster.standings(), []
        for name, host in report.hosts.items():
            node = node_of(name, host, nodes)
            if host.verdict == "unreachable" and node and not nodes[node].is_out:
                in_service.append(node)
        if in_service:
            command = self.commands().drain(
                held=held_after(plan, nodes) + len(in_service),
                of=len(nodes),
                most_share=self.settings().drain_share,
                nodes=in_service,
                reason="unreachable",
            )
            self.show([f"To take {listing(in_service)} out of service without a finding:", f"  {command}"])
