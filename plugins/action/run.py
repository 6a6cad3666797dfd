from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

from ansible import constants
from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..module_utils._core.report import Report
from ..module_utils._core.settings import PREFIX
from ..module_utils._core.text import counted, printable
from ..module_utils._core.variables import near_misses
from ..modules.run import DOCUMENTATION
from ..plugin_utils import _command_line
from ..plugin_utils._adapter import Action, plain
from ..plugin_utils._console import show_progress, show_summary, warn
from ..plugin_utils._controller.inputs.validation import checked_values, too_few_hosts
from ..plugin_utils._controller.run import background, lifecycle
from ..plugin_utils._controller.run.after_a_failure import next_steps
from ..plugin_utils._controller.run.fleet import IMAGES_PYTHON, end_fleet, start_fleet
from ..plugin_utils._controller.run.journal import Journal
from ..plugin_utils._controller.run.progress import Progress
from ..plugin_utils._controller.run.zipapp import build_payload
from ..plugin_utils._next_commands import next_commands, this_command
from ..plugin_utils._quiet import THE_SUMMARY, TOLD_BY
from ..plugin_utils._report.content.acceptance import still_open
from ..plugin_utils._report.content.problems import verdict_line
from ..plugin_utils._report.results import result_of, summary_of
from ..plugin_utils._report.terminal import summary
from ..plugin_utils._schedulers import KUBERNETES, SLURM
from ..plugin_utils._schedulers.kubernetes.companions import companions_of
from ..plugin_utils._schedulers.kubernetes.nodes import CONNECTION
from ..plugin_utils._schedulers.kubernetes.template import NEEDED, read_template
from ..plugin_utils._schedulers.slurm.cluster import SRUN

_USUAL_BUILD_S = {True: 300, False: 60}  # of a venv, by whether torch is for GPUs, which takes some 3 GB


class ActionModule(Action):
    _requires_connection = False
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        before_a_run = {"validate": self._validate, "open": self._open}
        if arguments["step"] in before_a_run:
            return before_a_run[arguments["step"]]()
        steps = {"start": self._start, "plan": self._plan, "judge": self._judge}
        steps.update(publish=self._publish, conclude=self._conclude)
        return steps[arguments["step"]](Journal(arguments["run"]))

    def _validate(self) -> Json:
        """It never fails, so that a mistake that all hosts share is reported once, by `open`."""
        try:
            variables, connection = self.preflight_variables(), str(self._connection.transport)
            inherited = json.loads(str(self.task_vars.get("_preflight_inherited", "{}")).removeprefix("json:"))
            if connection == CONNECTION and not {"preflight_venv", "preflight_requirements"} & variables.keys():
                inherited.setdefault("python", IMAGES_PYTHON)
            settings = plain(checked_values(variables, inherited=inherited))
            return {"settings": settings, "connection": connection, "near_misses": near_misses(self.task_vars)}
        except PreflightError as error:
            return {"error": str(error)}

    def _open(self) -> Json:
        inventory = self._task.get_variable_manager()._inventory
        self._check_the_hosts(inventory)
        checked = self._checked_settings()
        answered = {host: result for host, result in checked.items() if result}
        _warn_of_unread_variables(inventory, answered.values())
        connections = {host: result["connection"] for host, result in answered.items() if "settings" in result}
        nodes = [host for host, connection in connections.items() if connection == CONNECTION]
        _check_template([answered[host] for host in nodes])
        if self._task.check_mode:
            show_summary(("plain", printable(line)) for line in lifecycle.rehearse(answered))
            return {"has_pods": False}
        journal = lifecycle.open_run(
            checked,
            scratch=constants.DEFAULT_LOCAL_TMP,
            controller_pid=os.getppid(),
            groups_left_out={self._declared_group(host) for host in _command_line.hosts_outside_the_limit(inventory)},
            scheduler=_scheduler_behind(connections.values()),
        )
        journal.nodes.put(value=nodes)
        if too_few := too_few_hosts(journal.shared, len(checked)):
            warn([too_few])
        journal.progress.expect("inspection", sum(not journal.is_out(host) for host in checked))
        if journal.run.tests:
            journal.payload.write_bytes(build_payload())
        return {"preflight_journal": str(journal.folder), "has_pods": bool(nodes)}

    def _checked_settings(self) -> dict[str, Json | None]:
        """What `validate` gave for each host, or None for one that the play had lost by then."""
        active, hostvars = set(self.task_vars["ansible_play_batch"]), self.task_vars["hostvars"]
        return {
            str(host): plain(hostvars[host]["_preflight_settings"]) if host in active else None
            for host in self.task_vars["ansible_play_hosts_all"]
        }

    def _check_the_hosts(self, inventory: InventoryManager) -> None:
        if not self.task_vars["groups"]["all"]:
            raise PreflightError(
                "The inventory is missing or has no hosts. "
                "Give a file of host names with -i, or check this machine with: -i localhost, -c local"
            )
        if self._task.get_play().serial and len(self.task_vars["ansible_play_batch"]) < len(
            self.task_vars["ansible_play_hosts"]
        ):
            raise PreflightError(
                "This play has `serial`, but hosts are tested together and against each other. "
                "Give the role a play of its own, and use each host's preflight_result in the next."
            )
        _command_line.check_sources(inventory)
        _command_line.check_limit(inventory)

    def _declared_group(self, host: str) -> str:
        try:
            return str(self.task_vars["hostvars"][host].get("preflight_group") or "").strip()
        except AnsibleError:  # it may depend on facts that nobody gathered
            return ""

    def _start(self, journal: Journal) -> Json:
        nodes = journal.nodes.take()
        show_progress(journal, Progress(f"starting {counted(len(nodes), 'pod')}"))
        try:
            start_fleet(journal, nodes, lambda line: show_progress(journal, Progress(line)))
        except PreflightError as error:
            for name in nodes:
                journal.add_problem(name, "setup.pod", str(error), "pod")
        return {"changed": True}

    def _plan(self, journal: Journal) -> Json:
        """Returns which of the later tasks have any work."""
        background.wait_for_all(journal.folder)
        for host in journal.run.hosts:
            if not journal.facts.has(host) and not journal.is_out_of_time():
                journal.add_problem(host, "setup.inspect", "Its inspection ended without a result.")
        for progress in lifecycle.plan(journal):
            show_progress(journal, progress)
        hosts = [host for host in journal.run.hosts if not journal.is_out(host)]
        tested = [host for host in hosts if journal.assignment.has(host)]
        building = [host for host in tested if journal.settings(host).needs_venv]
        has_gpus = any(journal.group.take(name).gpus for name in journal.group_names.take())
        journal.progress.expect("venv", len(building), _USUAL_BUILD_S[has_gpus])
        journal.progress.expect("launch", len(tested))
        return {
            "writes_environment": not journal.shared.tune and not all(map(journal.writes_environment_at_launch, hosts)),
            "builds_venv": bool(building),
            "measures": bool(tested),
        }

    def _judge(self, journal: Journal) -> Json:
        with ThreadPoolExecutor(1) as beside:
            beside.submit(end_fleet, journal)
            report = lifecycle.report(journal)
        lines = summary(
            report,
            journal.report_folder,
            silent=journal.shared.silent,
            most_lines=journal.progress.lines_left(),
            next_steps=self._next_steps(journal, report),
        )
        journal.summary.put(value=lines)
        to_fail = _hosts_to_fail(report) if journal.shared.fail else {}
        for name, reason in to_fail.items():
            journal.fails.put(name, value=reason)
        for name in report.hosts:
            journal.result.put(name, value=result_of(report, name, journal.report_folder))
        if not journal.has_callback.has():
            show_summary(lines)
        stats = {"data": {"preflight_summary": summary_of(report, journal.report_folder)}, "per_host": False}
        return {
            "passed": report.passed,
            "folder": journal.run.folder,
            "fails_hosts": bool(to_fail),
            "ansible_stats": {**stats, "aggregate": False},
        }

    def _next_steps(self, journal: Journal, report: Report) -> list[str]:
        """Without preflight_fail, the play that has called us decides what follows."""
        if not journal.shared.fail or (report.passed and not report.counts["bad"]):
            return []
        settings = {**journal.run.settings, **(journal.own_settings.get(self.host) or {})}
        given = {PREFIX + name: value for name, value in settings.items()}
        # A scheduler lends its hosts to a recheck, which then needs no inventory.
        commands = next_commands(given, with_inventory=not report.run.scheduler)
        # The nodes' allocation may end with this command, which alone would then find no hosts.
        same_run = None if report.run.scheduler == SLURM else this_command()
        return next_steps(report, journal.report_folder, commands, same_run)

    def _conclude(self, journal: Journal) -> Json:
        reason = journal.fails.get(self.host)
        return {"failed": True, "msg": reason, TOLD_BY: THE_SUMMARY} if reason else {}

    def _publish(self, journal: Journal) -> Json:
        """Ansible drops the facts of a task that fails, so this is one of its own."""
        return {"ansible_facts": {"preflight_result": journal.result.take(self.host)}}


def _warn_of_unread_variables(inventory: InventoryManager, validated: Iterable[Json]) -> None:
    """Those that are nearly one of ours, and those in a file that Ansible has not read."""
    near: list[str] = []
    given: set[str] = set()
    for result in validated:
        near += result.get("near_misses", ())
        given.update(result.get("settings", ()))
    warn(near)
    warn(_command_line.unread_group_vars(inventory, given))


def _scheduler_behind(connections: Collection[str]) -> str | None:
    if CONNECTION in connections:
        return KUBERNETES
    return SLURM if SRUN in connections else None


def _check_template(nodes: list[Json]) -> None:
    for path in {result["settings"].get("pod_template") for result in nodes}:
        if not path:
            raise PreflightError(NEEDED)
        warn(companions_of(read_template(path)).warnings())


def _hosts_to_fail(report: Report) -> dict[str, str]:
    """With the reason. They set the exit code."""
    if report.passed and (why_open := still_open(report)):
        return {name: f"{name} is not accepted: {why}." for name, why in why_open.items()}
    if report.passed:
        return dict.fromkeys(report.hosts, report.unwritten) if report.unwritten else {}
    not_good = {name: f"{name} is {host.verdict}." for name, host in report.hosts.items() if host.verdict != "good"}
    if not_good and not report.run.shared.min_good:
        return not_good
    return {**dict.fromkeys(report.hosts, verdict_line(report)), **not_good}  # a run can fail with every host good
