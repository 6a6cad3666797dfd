"""All that the action and callback plugins need from Ansible."""

from __future__ import annotations

import base64
import json
import os
import signal
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, ClassVar

from ansible import constants, release
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.module_utils.common.yaml import yaml_load
from ansible.plugins.action import ActionBase

from ..doc_fragments.step import ModuleDocFragment as StepFragment
from ..module_utils._core.errors import PreflightError, own_failure
from ..module_utils._core.records import Json, RenderedProfile, to_text
from ..module_utils._core.secrecy import secret_values, without_secrets
from ..module_utils._core.settings import PREFIX, RunSettings, Settings, run_settings, split_settings, whole_settings
from ..module_utils._core.text import last_lines, printable
from ..module_utils._core.variables import TOOL_VARIABLES, near_misses, read_settings
from ..module_utils._node.files import write_atomically
from ._console import show_line, show_progress, warn
from ._controller.inputs.validation import checked_values
from ._controller.run.deadline import Stalled, deadline
from ._controller.run.fleet import IMAGES_PYTHON
from ._controller.run.journal import Journal
from ._controller.run.progress import Tally
from ._controller.run.zipapp import build_steps
from ._profiles.render import env_files
from ._quiet import ITS_MESSAGE, THE_SUMMARY, TOLD_BY
from ._schedulers.kubernetes.nodes import CONNECTION

_CONNECT_S = 45  # for logging in and starting a module, on top of the module's own work
_KEEPALIVE = "-o ServerAliveInterval=5 -o ServerAliveCountMax=4"
_OUTPUT = ("module_stdout", "module_stderr")  # of a step that has crashed; it may quote what the step was given


def _read_documentation(text: str) -> Json:
    return dict(yaml_load(text))


def _code_of_steps() -> str:
    """It is built once for all of this playbook's processes."""
    kept = Path(constants.DEFAULT_LOCAL_TMP, "preflight-steps")
    with suppress(OSError):
        return kept.read_text(encoding="ascii")
    code = base64.b64encode(build_steps())
    with suppress(OSError):  # the disk is full
        write_atomically(kept, code)
    return code.decode()


def plain(value: Any) -> Any:
    """Without Ansible's tagged types and lazy containers."""
    return json.loads(json.dumps(value, default=str))


class Action(ActionBase):
    """Turns our errors into a failed task, and runs modules under a deadline."""

    documentation: ClassVar[str]  # that of its module, which is the one place where its options are given
    lives_with: Path | None = None  # the journal, in a process whose parent is not the controller

    def run(self, tmp: str | None = None, task_vars: Json | None = None) -> Json:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
        super().run(tmp, task_vars)
        if tuple(map(int, release.__version__.split(".")[:2])) < (2, 16):
            too_old = f"gpufleet.preflight needs ansible-core 2.16 or later, and this is {release.__version__}."
            return {"failed": True, "msg": too_old}
        self.task_vars = task_vars or {}
        self.host = str(self.task_vars["inventory_hostname"])
        self._discovered: Json = {}
        if constants.config.get_config_value("INTERPRETER_PYTHON", variables=self.task_vars) == "auto":
            # One warning for each host about its Python would bury the verdict.
            in_a_pod = self._connection.transport == CONNECTION
            python = (self.task_vars.get("preflight_python") or IMAGES_PYTHON) if in_a_pod else "auto_silent"
            self.task_vars = {**self.task_vars, "ansible_python_interpreter": self._templar.template(python)}
        try:
            result = self.perform(plain(self.validate_argument_spec(self.argument_spec())[1]))
        except PreflightError as error:
            result = {"failed": True, "msg": str(error)}
        except (AnsibleError, OSError):
            raise
        except Exception as error:  # Ansible would print little more than the key of a KeyError
            raise AnsibleError(own_failure(error)) from error
        if result.get("failed"):
            result.setdefault(TOLD_BY, ITS_MESSAGE)
        self._remove_tmp_path(self._connection._shell.tmpdir)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # the result goes through the same queue
        return {**result, **self._discovered}

    @classmethod
    def argument_spec(cls) -> Json:
        documented = _read_documentation(cls.documentation)
        options = documented["options"]
        if "gpufleet.preflight.step" in documented["extends_documentation_fragment"]:
            options.update(_read_documentation(StepFragment.DOCUMENTATION)["options"])
        return {name: {key: about[key] for key in about.keys() - {"description"}} for name, about in options.items()}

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

    def on_host(self, name: str, request: Mapping[str, Any], timeout_s: float, secrets: Sequence[str] = ()) -> Json:
        if self._connection.transport == "ssh":  # notices a frozen host during a long step, such as a venv build
            self._connection.set_option(
                "ssh_extra_args", f"{self._connection.get_option('ssh_extra_args') or ''} {_KEEPALIVE}"
            )
        given = {"step": name, "request": to_text(request), "secrets": list(secrets), "code": _code_of_steps()}
        try:
            with deadline(timeout_s, self.lives_with):
                result: Json = self._execute_module("gpufleet.preflight.host_step", given, task_vars=self.task_vars)
        except (Stalled, AnsibleConnectionFailure) as error:
            self._connection._shell.tmpdir = None  # removing it would hang too
            return {"unreachable": True, "msg": str(error) or f"{name} did not return within {timeout_s:.0f} s"}
        if "ansible_facts" in result:  # the interpreter, which later tasks would have to discover again
            self._discovered = {"ansible_facts": result["ansible_facts"]}
        return {**result, **{key: without_secrets(result[key], secrets) for key in _OUTPUT if key in result}}

    def send_files(self, paths: Mapping[str, str], timeout_s: float) -> dict[str, str]:
        """By the connection's own means, to Ansible's temporary folder. Returns each one's path on the host."""
        try:
            with deadline(timeout_s):
                folder = self._connection._shell.tmpdir or self._make_tmp_path()
                sent = {name: self._transfer_file(path, f"{folder}/{name}") for name, path in paths.items()}
                self._fixup_perms2([folder, *sent.values()], execute=False)
        except (Stalled, AnsibleError) as error:
            self._connection._shell.tmpdir = None
            raise PreflightError(f"cannot send the payloads' files: {str(error) or 'it took too long'}") from None
        return sent

    def shell(self, command: str) -> str:
        try:
            result = self._low_level_execute_command(command)
        except AnsibleError as error:
            raise PreflightError(str(error)) from None
        return f"{result['stdout']}\n{result['stderr']}"


class Tool(Action):
    """A module that works on the controller's files, and contacts no host."""

    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: Json | None = None) -> Json:
        warn(near_misses(task_vars or {}))
        return super().run(tmp, task_vars)

    def variables(self) -> Json:
        """The `preflight_*` variables, but for those that a tool's playbook hands over as options."""
        variables = self.preflight_variables()
        return {name: value for name, value in variables.items() if name[len(PREFIX) :] not in TOOL_VARIABLES}

    def settings(self) -> RunSettings:
        return run_settings(split_settings(read_settings(self.variables()))[0])

    def stored_run(self, chosen: str | None) -> Path:
        return Path(chosen or Path(self.settings().report_dir, "latest"))

    @staticmethod
    def show(lines: Iterable[str]) -> None:
        for line in lines:
            show_line(printable(line))


class HostStep(Action):
    """A module that works alone from its options, or, given `run`, as one host's step of a preflight run."""

    check: ClassVar[str]  # what its failure is reported as
    stage: ClassVar[str | None] = None  # of the run's progress
    journal: Journal | None = None

    def perform(self, arguments: Json) -> Json:
        if not arguments.get("run"):
            return self.alone(arguments)
        self.journal = journal = Journal(arguments["run"])
        if journal.is_out(self.host) or journal.is_out_of_time() or not self.applies(journal):
            return {"skipped": True, "msg": "This step is not needed for this host."}
        if discovered := journal.discovered.get(self.host):
            known = {**self.task_vars.get("ansible_facts", {}), **discovered}
            self.task_vars = {**self.task_vars, "ansible_facts": known}
        if self._connection.has_pipelining and not self._user_has_set_pipelining():
            with suppress(KeyError, AnsibleError):  # another collection's connection may lack the option
                self._connection.set_option("pipelining", True)  # one command for each step instead of five
        if pod := journal.pod.get(self.host):
            self._connection.set_option("pod", pod.name)
            self._connection.set_option("namespace", pod.namespace)
        return self.take_step(journal)

    def take_step(self, journal: Journal) -> Json:
        self._count(journal, Tally.with_one_begun)
        result = self._recorded_step(journal)
        self._count(journal, Tally.with_one_done)
        return result

    def _count(self, journal: Journal, change: Callable[[Tally], Tally]) -> None:
        if self.stage:
            show_progress(journal, journal.progress.count(self.stage, change))

    def _recorded_step(self, journal: Journal) -> Json:
        try:
            result = self.in_run(journal, journal.settings(self.host))
        except (PreflightError, AnsibleError) as error:
            result = {"failed": True, "msg": str(error)}
        if not result.get("failed") and not result.get("unreachable"):
            return {key: result[key] for key in ("changed", "skipped", "msg", "diff", "pushed") if key in result}
        whole = f"{result.get('msg', '')}\n{result.get('module_stdout', '')}\n{result.get('module_stderr', '')}"
        known = secret_values([journal.run.settings, journal.own_settings.get(self.host)])
        said = last_lines(without_secrets(whole, known))
        check = "host.unreachable" if result.get("unreachable") else result.get("check", self.check)
        if not journal.is_out_of_time():
            journal.add_problem(self.host, check, f"{said.rstrip('.')}.")
        return {"unreachable" if result.get("unreachable") else "failed": True, "msg": said, TOLD_BY: THE_SUMMARY}

    def _user_has_set_pipelining(self) -> bool:
        """A task's own variables always have it, since Ansible adds the connection's options to them."""
        sources = (self.task_vars["hostvars"][self.host], self._task.get_vars())
        return any(name in source for source in sources for name in ("ansible_pipelining", "ansible_ssh_pipelining"))

    def step(self, name: str, request: Mapping[str, Any], work_s: float = 0, *, secrets: Sequence[str] = ()) -> Json:
        left_s = self.journal.seconds_left() if self.journal else float("inf")
        return self.on_host(name, request, min(work_s + _CONNECT_S, left_s), secrets)

    def inspect(self, settings: Settings, wanted_files: Sequence[str] = ()) -> Json:
        pod = self.journal.pod.get(self.host) if self.journal else None
        arguments = {
            "timeout_s": settings.probe_timeout_s,
            "management_interface": settings.management_interface,
            "reached_at": pod.address if pod else plain(self._play_context.remote_addr),
            "own_job": str(self.task_vars.get("slurm_job_id") or os.environ.get("SLURM_JOB_ID", "")) or None,
            "work_dir": settings.work_dir,
            "files": wanted_files,
            "python": settings.python,
            "launcher": settings.launcher,
        }
        return self.step("node_facts", arguments, 2 * settings.probe_timeout_s)  # the probes run in two waves

    def write_env_files(self, rendered: RenderedProfile, settings: Settings) -> Json:
        request = env_files(rendered, settings)
        if not self.journal:  # by itself, the module is there to write them whole
            request["unasked"] = None
        return self.step("nccl_env", request, secrets=request["secrets"])

    def apply_profile(self, journal: Journal, rendered: RenderedProfile, settings: Settings) -> Json:
        result = {} if settings.tune else self.write_env_files(rendered, settings)
        written = replace(rendered, env_file=result.get("env_file"), conf_file=result.get("conf_file"))
        journal.profile.put(self.host, value=written)
        return result

    @staticmethod
    def settings_from(arguments: Json, **renamed: str) -> Settings:
        """Options are read as the `preflight_*` variables of the same names are."""
        variables = {PREFIX + renamed.get(key, key): value for key, value in arguments.items() if key != "run"}
        return whole_settings(*split_settings(checked_values(variables)))

    @abstractmethod
    def applies(self, journal: Journal) -> bool: ...

    @abstractmethod
    def alone(self, arguments: Json) -> Json: ...

    @abstractmethod
    def in_run(self, journal: Journal, settings: Settings) -> Json: ...
