from __future__ import annotations

import itertools
import os
import shutil
from pathlib import Path

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..module_utils._core.text import listing
from ..modules.recheck import DOCUMENTATION
from ..plugin_utils._adapter import Tool
from ..plugin_utils._controller.node_lists import read_nodes
from ..plugin_utils._controller.recheck import Records
from ..plugin_utils._controller.rechecking import Recheck, give_back
from ..plugin_utils._report.runs import readable_runs
from ..plugin_utils._report.stored import load_report
from ..plugin_utils._schedulers.choice import scheduler_named
from ..plugin_utils._schedulers.policy import Plan, Scheduler, plan_after_recheck
from ..plugin_utils._schedulers.slurm.states import Slurm


class ActionModule(Tool):
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        if arguments["prepared"]:
            return self._conclude(arguments["prepared"], Path(arguments["report"]))
        settings, named = self.settings(), read_nodes(arguments["nodes"]).hosts if arguments["nodes"] else []
        first = [load_report(Path(arguments["report"]))] if arguments["report"] else []
        records = Records(itertools.chain(first, readable_runs(Path(settings.report_dir).expanduser())))
        scheduler: Scheduler | None = self.scheduler(records.scheduler)
        if isinstance(scheduler, Slurm) and not shutil.which("sinfo"):
            if not named:
                raise PreflightError("No scheduler is here to ask whom we drained. Name the hosts in preflight_nodes.")
            scheduler = None
        inventory = {str(name) for name in self.task_vars["groups"]["all"]}
        recheck = Recheck(records, scheduler, inventory, scheduler.standings() if scheduler else {})
        recheck.choose(named)
        self.show(recheck.notes or ["We hold no node, so there is none to test."])
        if not recheck.targets and recheck.notes:
            raise PreflightError("Nothing was tested.")
        if self._task.check_mode or not recheck.targets:
            return {"hosts": []}
        hosts, held = recheck.take_hosts(os.getppid(), settings.timeout_s)
        targets = [seen.name for seen in recheck.targets]
        return {"hosts": hosts, "targets": targets, "held": held, "scheduler": scheduler.name if scheduler else None}

    def _conclude(self, prepared: Json, stored: Path) -> Json:
        give_back(prepared["held"])
        report, plan = load_report(stored), Plan()
        if prepared["scheduler"]:
            scheduler = scheduler_named(prepared["scheduler"])
            plan = plan_after_recheck(report, scheduler, prepared["targets"])
            plan.apply(scheduler)
        for node, mark in plan.marks.items():
            self.show([f"{node} stays drained: {mark.reason}" if mark else f"{node} is resumed."])
        self.show(plan.reasons())
        resumed = [node for node, mark in plan.marks.items() if not mark]
        failing = [name for name in prepared["targets"] if report.hosts[name].verdict != "good"]
        failing += [name for name, why in plan.left.items() if why.startswith("this run")]
        result = {"changed": bool(plan.marks), "nodes": resumed, "left": plan.left}
        return {**result, "failed": True, "msg": f"Not back in service: {listing(failing)}."} if failing else result
