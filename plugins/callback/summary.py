# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: summary
type: aggregate
short_description: Keep a preflight run's output short, and end with its verdict
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - In the collection's own plays, it leaves out Ansible's lines for each task and host. Errors are still shown.
    With C(-v), or with any C(stdout_callback) that you have set, Ansible's output is whole.
  - It ends a run of the C(gpufleet.preflight.preflight) role with its summary.
  - When the run is interrupted, it writes a report of what is known.
  - The collection's playbooks load it with no configuration. For your own playbook, add it to C(callbacks_enabled).
  - It changes nothing in other plays. With C(preflight_silent=true) it prints only the verdict and the report's path.
"""

import atexit
import os
import signal
from typing import Any, ClassVar

from ansible.plugins.callback import CallbackBase

from ..module_utils._core.text import last_lines
from ..plugin_utils._console import show_summary
from ..plugin_utils._controller.run import lifecycle
from ..plugin_utils._controller.run.fleet import end_fleet
from ..plugin_utils._controller.run.journal import Journal
from ..plugin_utils._quiet import Quiet, part
from ..plugin_utils._report.terminal import summary

_CHECKS_OF_STEPS = {
    "gpufleet.preflight.node_facts": "setup.inspect",
    "gpufleet.preflight.nccl_env": "setup.profile",
    "gpufleet.preflight.venv": "setup.venv",
    "gpufleet.preflight.benchmark": "setup.launch",
}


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
        self._quiet = Quiet()
        if not self.disabled:
            self._quiet.install()
        atexit.register(self._on_exit, os.getpid())

    def v2_runner_on_ok(self, result: Any) -> None:
        task, returned = part(result, "task"), part(result, "result")
        if task.action != "gpufleet.preflight.run":
            return
        if "preflight_journal" in returned:
            self._journals.append(Journal(returned["preflight_journal"]))
            self._journals[-1].has_callback.put(value=True)
        elif task.args["step"] == "judge" and self._quiet.has_no_recap:
            self._finish("the run has ended")  # what a recheck then does with the verdict comes last

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        """A step records its own failure, unless Ansible failed the task before the step could begin."""
        task = part(result, "task")
        is_a_hosts_step = self._journals and "run" in task.args and task.args.get("state") != "collected"
        if is_a_hosts_step and task.action in _CHECKS_OF_STEPS and not self._journals[-1].is_out_of_time():
            said = last_lines(str(part(result, "result").get("msg")))
            self._journals[-1].add_problem(part(result, "host").name, _CHECKS_OF_STEPS[task.action], said)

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
