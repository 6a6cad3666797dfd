from __future__ import annotations

import os
from pathlib import Path

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..module_utils._core.report import Report
from ..module_utils._core.retest import Retest
from ..module_utils._core.settings import PREFIX
from ..module_utils._core.text import listing
from ..modules.recheck import DOCUMENTATION
from ..plugin_utils._console import warn
from ..plugin_utils._controller.afterwards.loans import give_back
from ..plugin_utils._controller.afterwards.outcome import outcome_of, standings_after, ways_to_drain, without_a_test
from ..plugin_utils._controller.afterwards.rechecking import Recheck
from ..plugin_utils._report.storage.runs import reached_nobody
from ..plugin_utils._report.storage.stored import load_report, report_path
from ..plugin_utils._schedulers.choice import scheduler_named
from ..plugin_utils._schedulers.cluster import Cluster
from ..plugin_utils._service_tool import ServiceTool


class ActionModule(ServiceTool):
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        if arguments["prepared"]:
            return self._conclude(arguments["prepared"], arguments["report"])
        if arguments["rebooted"] == []:
            return {"hosts": []}
        return self._prepare(arguments)

    def _prepare(self, arguments: Json) -> Json:
        self.catch_up_with_janitors()
        named = arguments["rebooted"] or self.named(arguments["nodes"])
        records = self.records(arguments["report"])
        cluster: Cluster | None = self.scheduler(records.scheduler)
        if cluster and not cluster.is_installed():
            if not named:
                raise PreflightError("No scheduler is here to ask whom we drained. Name the hosts in preflight_nodes.")
            cluster = None
        is_only_assumed = not records.scheduler and not self.preflight_variables().get(f"{PREFIX}scheduler")
        if cluster and named and is_only_assumed and not self._answers(cluster):
            cluster = None
        recheck = Recheck(records, cluster, self.inventory())
        try:
            recheck.choose(named)
        finally:
            self.show(records.unreadable)
        self.show(recheck.notes)
        if not recheck.targets and not recheck.not_tested:
            self.show(["We hold no node, so there is none to test."])
        elif not recheck.targets:
            self._show_untested(recheck.not_tested, cluster)
            raise PreflightError("Nothing was tested.")
        elif self._task.check_mode:
            self._show_untested(recheck.not_tested, cluster)
        else:
            return self._take(recheck, cluster)
        return {"hosts": []}

    def _answers(self, cluster: Cluster) -> bool:
        """Its commands may be installed on a controller whose hosts it does not manage."""
        try:
            cluster.standings()
        except PreflightError as error:
            warn([f"{cluster.name} does not answer, so no node will be drained or resumed: {error}"])
            return False
        return True

    def _take(self, recheck: Recheck, cluster: Cluster | None) -> Json:
        nodes = [seen.node_in(recheck.nodes) or seen.name for seen in recheck.targets]
        try:
            hosts, held = recheck.take_hosts(os.getppid(), self.settings().timeout_s, self.reports())
        except PreflightError:
            self._show_untested({**recheck.not_tested, **dict.fromkeys(nodes, "it could not be borrowed")}, cluster)
            raise
        return {
            "hosts": hosts,
            "targets": {
                seen.name: {"tests": seen.retest.tests, "terms": seen.retest.words()} for seen in recheck.targets
            },
            "target_nodes": nodes,
            "not_tested": recheck.not_tested,
            "held": held,
            "scheduler": cluster.name if cluster else None,
        }

    def _show_untested(self, reasons: dict[str, str], cluster: Cluster | None) -> None:
        if reasons:
            nodes = cluster.standings() if cluster else {}
            self.show(without_a_test(reasons, nodes))
            self.show(ways_to_drain([], reasons, nodes, self.commands(), self.settings().drain_share))

    def _conclude(self, prepared: Json, stored: str | None) -> Json:
        give_back(prepared["held"])
        cluster = scheduler_named(prepared["scheduler"]) if prepared["scheduler"] else None
        report = load_report(Path(stored)) if stored else None
        if not stored or not report or reached_nobody(report):
            why = "the run reached no host" if report else "the run failed"
            self._show_untested({**prepared["not_tested"], **dict.fromkeys(prepared["target_nodes"], why)}, cluster)
            raise PreflightError(f"Nothing was tested, and nothing has changed: {why}.")
        return self._act_on(report, report_path(Path(stored)).parent, prepared, cluster)

    def _act_on(self, report: Report, folder: Path, prepared: Json, cluster: Cluster | None) -> Json:
        retests = {name: Retest.from_words(own["tests"], own["terms"]) for name, own in prepared["targets"].items()}
        before, share = cluster.standings() if cluster else {}, self.settings().drain_share
        outcome = outcome_of(report, before, retests, most_share=share)
        try:
            if cluster:
                outcome.apply(cluster)
        finally:
            now = cluster.standings() if cluster else {}
            self.show(standings_after(outcome, before, now))
        self.show(without_a_test(prepared["not_tested"], now))
        left = {**prepared["not_tested"], **outcome.still_open}
        bad = [node for node, verdict in outcome.verdicts.items() if verdict == "bad"]
        self.show(ways_to_drain(bad, left, now, self.commands(), share, str(folder)))
        resumed = [node for node, mark in outcome.marks.items() if not mark]
        drained = [node for node, mark in outcome.marks.items() if mark and not before[node].mark]
        result = {"changed": bool(outcome.marks), "nodes": resumed, "drained": drained, "left": left}
        if left:
            return {**result, "failed": True, "msg": f"{listing(left)} did not pass."}
        return result
