"""What the actions that take hosts out of service, and bring them back, need from Ansible."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..module_utils._core.settings import PREFIX
from ._adapter import Tool
from ._console import warn
from ._controller.afterwards.loans import give_back_for_janitors
from ._controller.afterwards.recheck import Records
from ._controller.inputs.node_lists import read_nodes
from ._controller.run.deadline import deadline
from ._controller.run.janitor import janitors_failures
from ._controller.run.next_steps import Commands
from ._next_commands import next_commands
from ._report.storage.runs import run_folders
from ._schedulers.choice import scheduler_named
from ._schedulers.cluster import Cluster


class ServiceTool(Tool):
    def run(self, tmp: str | None = None, task_vars: Json | None = None) -> Json:
        # Ansible's worker would outlive a killed controller, and borrow nodes after their janitor has come and gone.
        with deadline(math.inf):
            return super().run(tmp, task_vars)

    def reports(self) -> Path:
        return Path(self.settings().report_dir).expanduser()

    def records(self, first: str | None = None) -> Records:
        return Records(run_folders(self.reports()), Path(first) if first else None)

    def scheduler(self, of_the_report: str | None) -> Cluster:
        try:
            return scheduler_named(self.preflight_variables().get(f"{PREFIX}scheduler") or of_the_report)
        except PreflightError as error:
            raise PreflightError(f"{PREFIX}scheduler: {error}") from None

    def installed_scheduler(self, of_the_report: str | None) -> Cluster:
        cluster = self.scheduler(of_the_report)
        if not cluster.is_installed():
            raise PreflightError(
                f"Only the scheduler knows which nodes are drained, and this machine lacks the commands of "
                f"{cluster.name}. If yours is another, set {PREFIX}scheduler."
            )
        return cluster

    def inventory(self) -> set[str]:
        return {str(name) for name in self.task_vars["groups"]["all"]}

    @staticmethod
    def named(nodes: Any) -> list[str]:
        return [] if nodes is None else read_nodes(nodes).hosts

    def warn_of_janitors(self) -> None:
        advice = "The status playbook says what to do."
        warn(f"{failure.sentence()} {advice}" for failure in janitors_failures(self.reports()))

    def catch_up_with_janitors(self) -> None:
        if not self._task.check_mode:
            self.show(give_back_for_janitors(self.reports()))
        self.warn_of_janitors()

    def commands(self) -> Commands:
        return next_commands(self.preflight_variables())
