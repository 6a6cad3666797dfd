# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: summary
type: aggregate
short_description: Show a preflight run's progress, and end with its verdict
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - Follows a run of the C(gpufleet.preflight.preflight) role, and prints its summary below Ansible's recap.
  - When the run is interrupted, it writes a report of what is known.
  - The collection's playbook loads it with no configuration. For your own playbook, add it to C(callbacks_enabled).
  - It prints nothing in other plays. With C(preflight_silent=true) it prints only the verdict and the report's path.
"""

import atexit
import os
import signal
from typing import Any, ClassVar

from ansible.plugins.callback import CallbackBase

from ..module_utils._core.text import counted, last_lines
from ..plugin_utils._adapter import show_progress, show_summary
from ..plugin_utils._controller.run import lifecycle
from ..plugin_utils._controller.run.fleet import end_fleet
from ..plugin_utils._controller.run.journal import Journal
from ..plugin_utils._report.terminal import summary

_STAGES = {
    "gpufleet.preflight.node_facts": ("setup.inspect", "inspecting {hosts}"),
    "gpufleet.preflight.nccl_env": ("setup.profile", "writing the NCCL environment"),
    "gpufleet.preflight.venv": ("setup.venv", "checking the venv; a first build takes minutes"),
    "gpufleet.preflight.benchmark": ("setup.launch", "launching the runners"),
}


def _part(result: Any, name: str) -> Any:
    """These became public in ansible-core 2.19."""
    return getattr(result, name if hasattr(type(result), name) else f"_{name}")


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "gpufleet.preflight.summary"
    CALLBACK_NEEDS_ENABLED = False

    _loaded: ClassVar[bool] = False

    def __init__(self) -> None:
        super().__init__()
        # It is loaded twice when the user also enables it by name.
        self.disabled, CallbackModule._loaded = CallbackModule._loaded, True
        self._journals: list[Journal] = []
        atexit.register(self._on_exit, os.getpid())

    def _stage(self, task: Any) -> tuple[str, str] | None:
        in_run = self._journals and "run" in task.args and task.args.get("state") != "collected"
        return _STAGES.get(task.action) if in_run else None

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        stage = self._stage(task)
        if stage and task.action in self._journals[-1].stages.take():
            show_progress(self._journals[-1], stage[1].format(hosts=counted(len(self._journals[-1].run.hosts), "host")))

    def v2_runner_on_ok(self, result: Any) -> None:
        returned = _part(result, "result")
        if _part(result, "task").action == "gpufleet.preflight.run" and "preflight_journal" in returned:
            journal = Journal(returned["preflight_journal"])
            idle = {"venv": not returned["builds_venv"], "benchmark": not returned["measures"]}
            journal.stages.put(value=[action for action in _STAGES if not idle.get(action.rpartition(".")[2])])
            self._journals.append(journal)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        """A step records its own failure, unless Ansible failed the task before the step could begin."""
        stage = self._stage(_part(result, "task"))
        if stage and not self._journals[-1].is_out_of_time():
            said = last_lines(str(_part(result, "result").get("msg")))
            self._journals[-1].add_problem(_part(result, "host").name, stage[0], said)

    def v2_playbook_on_stats(self, stats: Any) -> None:
        self._finish("the playbook failed before its verdict")

    def _on_exit(self, pid: int) -> None:
        if os.getpid() == pid and self._journals:
            signal.signal(signal.SIGINT, lambda *__: None)  # a second Ctrl-C would lose the measurements
            self._finish("the run was interrupted")

    def _finish(self, otherwise: str) -> None:
        while self._journals:
            journal = self._journals.pop(0)
            lines = journal.summary.get()
            if lines is None:
                journal.stop(otherwise)
                lines = summary(lifecycle.report(journal), journal.report_folder, silent=journal.shared.silent)
            end_fleet(journal)
            show_summary(lines)
