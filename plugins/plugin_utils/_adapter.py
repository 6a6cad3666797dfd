"""All that the action and callback plugins need from Ansible."""

from __future__ import annotations

import json
import os
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..module_utils._core.settings import PREFIX, Settings, read_settings
from ..module_utils._core.text import last_lines, printable
from ._controller.deadline import Stalled, deadline
from ._controller.journal import Journal
from ._controller.validation import host_settings
from ._profiles.render import env_files
from ._report.terminal import summary

_CONNECT_S = 45  # for logging in and starting a module, on top of the module's own work
_TOOL_VARIABLES = ("payload", "report", "logs")
_KEEPALIVE = "-o ServerAliveInterval=5 -o ServerAliveCountMax=4"


def plain(value: Any) -> Any:
    """Without Ansible's tagged types and lazy containers."""
    return json.loads(json.dumps(value, default=str))


def show_progress(journal: Journal, line: str) -> None:
    if not journal.settings().silent:
        Display().display(f"preflight: {printable(line)}", color=constants.COLOR_SKIP)


def show_summary(report: Json, folder: Path, *, silent: bool) -> None:
    colours = {"good": "COLOR_OK", "bad": "COLOR_ERROR", "warn": "COLOR_CHANGED"}
    for tone, line in summary(report, folder, silent=silent):
        Display().display(line, color=getattr(constants, colours[tone]) if tone in colours else None)


class Action(ActionBase):
    """Turns our errors into a failed task, and runs modules under a deadline."""

    options: ClassVar[Json]

    def run(self, tmp: str | None = None, task_vars: Json | None = None) -> Json:
        super().run(tmp, task_vars)
        self.task_vars = task_vars or {}
        self.host = str(self.task_vars["inventory_hostname"])
        self._discovered: Json = {}
        if constants.config.get_config_value("INTERPRETER_PYTHON", variables=self.task_vars) == "auto":
            # One warning for each host about its Python would bury the verdict.
            self.task_vars = {**self.task_vars, "ansible_python_interpreter": "auto_silent"}
        try:
            result = self.perform(plain(self.validate_argument_spec(self.options)[1]))
        except PreflightError as error:
            result = {"failed": True, "msg": str(error)}
        self._remove_tmp_path(self._connection._shell.tmpdir)
        return {**result, **self._discovered}

    @abstractmethod
    def perform(self, arguments: Json) -> Json: ...

    def preflight_variables(self) -> Json:
        variables = {}
        for name in (name for name in self.task_vars if name.lower().startswith(PREFIX)):
            try:
                variables[str(name)] = plain(self._templar.template(self.task_vars[name]))
            except AnsibleError as error:
                raise PreflightError(f"{name}: {error}") from None
        return variables

    def module(self, name: str, arguments: Mapping[str, Any], timeout_s: float) -> Json:
        if self._connection.transport == "ssh":  # notices a frozen host during a long step, such as a venv build
            self._connection.set_option(
                "ssh_extra_args", f"{self._connection.get_option('ssh_extra_args') or ''} {_KEEPALIVE}"
            )
        given = plain({key: value for key, value in arguments.items() if value is not None})
        try:
            with deadline(timeout_s):
                result: Json = self._execute_module(f"gpufleet.preflight.{name}", given, task_vars=self.task_vars)
        except (Stalled, AnsibleConnectionFailure) as error:
            self._connection._shell.tmpdir = None  # removing it would hang too
            return {"unreachable": True, "msg": str(error) or f"{name} did not return within {timeout_s:.0f} s"}
        if "ansible_facts" in result:  # the interpreter, which later tasks would have to discover again
            self._discovered = {"ansible_facts": result["ansible_facts"]}
        return result

    def shell(self, command: str) -> str:
        try:
            result = self._low_level_execute_command(command)
        except AnsibleError as error:
            raise PreflightError(str(error)) from None
        return f"{result['stdout']}\n{result['stderr']}"


class Tool(Action):
    """A module that works on the controller's files, and contacts no host."""

    _requires_connection = False

    def variables(self) -> Json:
        """The `preflight_*` variables, but for those that a tool's playbook hands over as options."""
        variables = self.preflight_variables()
        return {name: value for name, value in variables.items() if name[len(PREFIX) :] not in _TOOL_VARIABLES}

    def settings(self) -> Settings:
        return Settings(**read_settings(self.variables()))

    def stored_run(self, chosen: str | None) -> Path:
        return Path(chosen or Path(self.settings().report_dir, "latest"))

    @staticmethod
    def show(lines: Iterable[str]) -> None:
        for line in lines:
            Display().display(printable(line))


class HostStep(Action):
    """A module that works alone from its options, or, given `run`, as one host's step of a preflight run."""

    check: ClassVar[str]  # what its failure is reported as
    journal: Journal | None = None

    def perform(self, arguments: Json) -> Json:
        if not arguments.get("run"):
            return self.alone(arguments)
        self.journal = journal = Journal(arguments["run"])
        if journal.has_problem(self.host) or journal.is_out_of_time() or not self.applies(journal):
            return {"skipped": True, "msg": "This host sits out."}
        try:
            result = self.in_run(journal, journal.settings(self.host))
        except (PreflightError, AnsibleError) as error:
            result = {"failed": True, "msg": str(error)}
        if not result.get("failed") and not result.get("unreachable"):
            return {key: result[key] for key in ("changed", "skipped", "msg", "diff", "pushed") if key in result}
        said = last_lines(
            f"{result.get('msg', '')}\n{result.get('module_stdout', '')}\n{result.get('module_stderr', '')}"
        )
        check = "host.unreachable" if result.get("unreachable") else result.get("check", self.check)
        if not journal.is_out_of_time():
            journal.add_problem(self.host, check, f"{said.rstrip('.')}.")
        return {"unreachable" if result.get("unreachable") else "failed": True, "msg": said}

    def step(self, name: str, arguments: Mapping[str, Any], work_s: float = 0) -> Json:
        left_s = self.journal.seconds_left() if self.journal else float("inf")
        return self.module(name, arguments, min(work_s + _CONNECT_S, left_s))

    def inspect(self, settings: Settings) -> Json:
        arguments = {
            "timeout_s": settings.probe_timeout_s,
            "management_interface": settings.management_interface,
            "reached_at": self._play_context.remote_addr,
            "own_job": self.task_vars.get("slurm_job_id") or os.environ.get("SLURM_JOB_ID"),
            "work_dir": settings.work_dir,
            "python": settings.python,
            "launcher": settings.launcher,
        }
        return self.step("node_facts", arguments, 2 * settings.probe_timeout_s)  # the probes run in two waves

    def apply_profile(self, journal: Journal, rendered: Json, settings: Settings) -> Json:
        result = self.step("nccl_env", env_files(rendered, settings))
        files = {key: result.get(key) for key in ("env_file", "conf_file")}
        journal.put("profile", self.host, value={**rendered, **files})
        return result

    @staticmethod
    def settings_from(arguments: Json, **renamed: str) -> Settings:
        """Options are read as the `preflight_*` variables of the same names are."""
        return Settings(
            **host_settings({PREFIX + renamed.get(key, key): value for key, value in arguments.items() if key != "run"})
        )

    @abstractmethod
    def applies(self, journal: Journal) -> bool: ...

    @abstractmethod
    def alone(self, arguments: Json) -> Json: ...

    @abstractmethod
    def in_run(self, journal: Journal, settings: Settings) -> Json: ...
