from __future__ import annotations

import os
import shutil
from pathlib import Path

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..module_utils._core.retest import Retest
from ..module_utils._core.text import listing
from ..modules.recheck import DOCUMENTATION
from ..plugin_utils._adapter import Tool
from ..plugin_utils._controller.afterwards.recheck import Records
from ..plugin_utils._controller.afterwards.rechecking import Recheck, give_back
from ..plugin_utils._controller.inputs.node_lists import read_nodes
from ..plugin_utils._report.storage.runs import run_folders
from ..plugin_utils._report.storage.stored import load_report
from ..plugin_utils._schedulers.choice import scheduler_named
from ..plugin_utils._schedulers.policy import Scheduler, plan_after_recheck
from ..plugin_utils._schedulers.slurm.states import Slurm


class ActionModule(Tool):
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        if arguments["prepared"]:
            return self._conclude(arguments["prepared"], Path(arguments["report"]))
        settings, named = self.settings(), [] if arguments["nodes"] is None else read_nodes(arguments["nodes"]).hosts
        first = Path(arguments["report"]) if arguments["report"] else None
        records = Records(run_folders(Path(settings.report_dir).expanduser()), first)
        scheduler: Scheduler | None = self.scheduler(records.scheduler)
        if isinstance(scheduler, Slurm) and not shutil.which("sinfo"):
            if not named:
                raise PreflightError("No scheduler is here to ask whom we drained. Name the hosts in preflight_nodes.")
            scheduler = None
        inventory = {str(name) for name in self.task_vars["groups"]["all"]}
        recheck = Recheck(records, scheduler, inventory, scheduler.standings() if scheduler else {})
        try:
            recheck.choose(named)
        finally:
            self.show(records.unreadable)
        self.show(recheck.notes or ["We hold no node, so there is none to test."])
        if not recheck.targets and recheck.notes:
            raise PreflightError("Nothing was tested.")
        if self._task.check_mode or not recheck.targets:
            return {"hosts": []}
        hosts, held = recheck.take_hosts(os.getppid(), settings.timeout_s)
        targets = {seen.name: {"tests": seen.retest.tests, "terms": seen.retest.words()} for seen in recheck.targets}
        return {"hosts": hosts, "targets": targets, "held": held, "scheduler": scheduler.name if scheduler else None}

    def _conclude(self, prepared: Json, stored: Path) -> Json:
        give_back(prepared["held"])
        scheduler = scheduler_named(prepared["scheduler"]) if prepared["scheduler"] else None
        retests = {name: Retest.from_words(own["tests"], own["terms"]) for name, own in prepared["targets"].items()}
        plan = plan_after_recheck(load_report(stored), scheduler, retests)
        if scheduler:
            plan.apply(scheduler)
        for node, mark in plan.marks.items():
            self.show([f"{node} stays drained: {mark.reason}" if mark else f"{node} is resumed."])
        self.show(plan.reasons())
        self.show(f"The fault of {name} stays open: {why}." for name, why in plan.still_open.items())
        resumed = [node for node, mark in plan.marks.items() if not mark]
        result = {"changed": bool(plan.marks), "nodes": resumed, "left": {**plan.left, **plan.still_open}}
        if plan.still_open:
            return {**result, "failed": True, "msg": f"Not back in service: {listing(plan.still_open)}."}
        return result
