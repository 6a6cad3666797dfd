"""The host that stands in for Ansible's controller: it plans, leads every node group, and writes the report."""

from __future__ import annotations

import asyncio
import os
import signal
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Callable, TypeVar

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json
from ...module_utils._core.report import Report
from ...module_utils._core.settings import run_settings, split_settings
from ...module_utils._core.text import counted, printable
from .._controller.run import lifecycle
from .._controller.run.after_a_failure import next_steps
from .._controller.run.journal import Journal
from .._controller.run.journal_folders import JournalFolder
from .._controller.run.next_steps import Commands
from .._controller.run.progress import Progress
from .._payload.coordination.leader import Leader
from .._report.content.acceptance import still_open
from .._report.content.problems import verdict_line
from .._report.terminal import summary
from .agent_connections import AgentConnections
from .caller import Caller
from .exit_codes import FAILED, PASSED, TRY_OTHER_NODES
from .placement import PODS, Placement
from .pod_gate import drain_bad_nodes
from .succession import Seat, has_majority

T = TypeVar("T")


class Coordinator:
    def __init__(
        self, place: Placement, values: Json, *, secret: str, address: str, caller: Caller, lost: Sequence[Seat] = ()
    ) -> None:
        """`lost` has the hosts that were to coordinate this launch before."""
        self._caller, self._lost = caller, lost
        self._place, self._values, self._settings = place, values, run_settings(split_settings(values)[0])
        self._secret, self._address = secret, address
        self.agents = AgentConnections(secret=secret, timeout_s=self._settings.host_timeout_s)
        self._leaders: dict[str, Leader] = {}
        self._writing = threading.Lock()

    async def run(self) -> int:
        """Returns the exit code."""
        named = await asyncio.to_thread(self._place.hosts)
        await self._wait_for_agents()
        journal = await asyncio.to_thread(self._open, named)
        if self._place.started_by != PODS:  # there, the Job starts the pods again
            self.agents.name_successors(Seat(self._place.host, self._address, self._place.local_tasks))
        try:
            await self._work_until_stopped(journal)
        finally:
            # In a thread, like all that takes long with thousands of hosts, so that the heartbeats go on.
            report = await asyncio.to_thread(self._in_turn, partial(lifecycle.report, journal))
            lines = self._summary(journal, report)
            JournalFolder(journal.folder).erase()
            _print("\n".join(lines))
        self._caller.on_report(journal.report_folder)
        bad = ",".join(name for name, host in report.hosts.items() if host.verdict == "bad")
        last_words = printable(f"Bad nodes: {bad or 'none'}. {verdict_line(report)}")
        code = PASSED if report.lets_jobs_start and not still_open(report) else FAILED
        if self._caller.drains:  # before any pod ends, or its successor might land on the bad node again
            draining = await asyncio.to_thread(drain_bad_nodes, report, self._settings)
            for line in draining.lines:
                _print(printable(line))
            lines += draining.lines
            if draining.nodes:
                code = TRY_OTHER_NODES
        await self.agents.dismiss(code=code, lines=lines, last_words=last_words)
        return code

    def _summary(self, journal: Journal, report: Report) -> list[str]:
        folder, steps = journal.report_folder, []
        if self._caller.is_an_operator:
            # Without a scheduler to lend the hosts, a recheck reaches them over SSH.
            flags = () if report.run.scheduler else ("-i", ",".join([*report.hosts, ""]))
            steps = next_steps(report, folder, Commands(flags, {"report_dir": str(folder.parent)}), None)
        most = journal.progress.lines_left()
        lines = summary(report, folder, silent=self._settings.silent, most_lines=most, next_steps=steps)
        return [line for __, line in lines]

    @property
    def _tasks_left(self) -> int:
        return self._place.tasks - sum(seat.tasks for seat in self._lost)

    @property
    def _patience_s(self) -> float:
        """A successor's agents are running already, and all notice the loss at about the same time."""
        if self._lost:
            return 2 * self._settings.host_timeout_s
        return self._settings.join_timeout_s

    async def _wait_for_agents(self) -> None:
        await self.agents.wait_for_all(self._tasks_left, patience_s=self._patience_s)
        if not self._lost:
            return
        lost = self._lost[0].host
        if not has_majority(self.agents.tasks, self._place.tasks):
            raise PreflightError(f"{lost}, which led the run, is lost, and at most half of the hosts can be reached.")
        self._say(f"{lost}, which led the run, is lost; {self._place.host} starts the run again without it")

    async def _work_until_stopped(self, journal: Journal) -> None:
        work = asyncio.create_task(self._work(journal))
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, work.cancel)
        await asyncio.wait([work], timeout=journal.seconds_left())
        has_ended = work.done() and not work.cancelled()
        work.cancel()
        for leader in self._leaders.values():
            leader.dismiss()
        if not has_ended and not journal.is_out_of_time():
            journal.stop("the run was interrupted")
        elif has_ended and (error := work.exception()):
            journal.stop(f"preflight itself failed with {error!r}")
            raise error

    def _open(self, named: list[str]) -> Journal:
        joined, missing_tasks = self.agents.by_host, self._tasks_left - self.agents.tasks
        lost = {seat.host: "It was to lead the run, and stopped answering." for seat in self._lost}
        lost.update(self._caller.lost)
        lost = {name: why for name, why in lost.items() if name not in joined}
        missing = [name for name in named if name not in joined and name not in lost]
        missing += self._place.pods_beside({self._place.rank, *(agent.rank for agent in joined.values())})
        if missing_tasks > 0 and not missing:
            missing = [f"the hosts of {counted(missing_tasks, 'task')}"]
        checked: dict[str, Json] = {name: {"settings": self._values, "is_direct": True} for name in (*lost, *missing)}
        for name, agent in joined.items():
            checked[name] = {"settings": {**agent.topology, **self._values}, "is_direct": True}
        journal = lifecycle.open_run(
            checked,
            scratch=tempfile.gettempdir(),
            controller_pid=os.getpid(),
            pushes=False,
            scheduler=self._place.scheduler,
        )
        for name, why in lost.items():
            journal.add_problem(name, "host.lost", why)
        for name in missing:
            message = f"Its task had not checked in {self._patience_s:g} s after the last of the others."
            journal.add_problem(name, "host.not_started", message)
        return journal

    async def _work(self, journal: Journal) -> None:
        self._show(journal, Progress(f"inspecting {counted(len(self.agents.by_host), 'host')}"))
        await asyncio.gather(*(self._take_facts(journal, name) for name in self.agents.by_host))
        for progress in await asyncio.to_thread(lifecycle.plan, journal):
            self._show(journal, progress)
        ports = {}
        for group in journal.group_names.take():
            brief, record = journal.leader_brief(group), partial(self._record, journal, group)
            leader = Leader(
                brief, journal.group_settings(group), secret=self._secret, host=self._place.host, record=record
            )
            leader.may_be_cut_off = self._place.host in brief.expected or len(journal.group_names.take()) == 1
            self._leaders[group], ports[group] = leader, await leader.listen(self._address, self._settings.ports)
        await asyncio.gather(*(self._prepare(journal, name, ports) for name in self.agents.by_host))
        for leader in self._leaders.values():
            leader.all_launched = True
        leading = asyncio.gather(*(leader.lead() for leader in self._leaders.values()))
        interim = lifecycle.InterimReports(journal)
        try:
            while not (await asyncio.wait([leading], timeout=1))[0]:
                await asyncio.to_thread(self._in_turn, interim.write_if_due)
            leading.result()
        finally:
            leading.cancel()

    def _in_turn(self, write: Callable[[], T]) -> T:
        """An interim report must not land on the last one."""
        with self._writing:
            return write()

    async def _take_facts(self, journal: Journal, name: str) -> None:
        answer = await self._answer(journal, name, 2 * self._settings.probe_timeout_s)
        if "facts" in answer:
            journal.put_facts(name, answer["facts"], heard_s=answer["heard_s"])

    async def _prepare(self, journal: Journal, name: str, ports: dict[str, int]) -> None:
        if journal.is_out(name) or not journal.takes_environment(name):
            return
        assignment = journal.assignment.get(name) if ports else None
        self.agents.by_host[name].channel.send(
            "prepare",
            rails=[vars(rail) for rail in journal.rails.take(name)],
            member=assignment and asdict(assignment.member(name)),
            port=assignment and ports[assignment.group],
            seconds_left=journal.seconds_left(),
        )
        answer = await self._answer(journal, name, self._settings.start_timeout_s)
        files = answer.get("files", {})
        written = replace(journal.profile.take(name), env_file=files.get("env_file"), conf_file=files.get("conf_file"))
        journal.profile.put(name, value=written)

    async def _answer(self, journal: Journal, name: str, work_s: float) -> Json:
        timeout_s = work_s + 3 * self._settings.host_timeout_s
        try:
            answer = await asyncio.wait_for(self.agents.by_host[name].inbox.get(), timeout_s)
        except asyncio.TimeoutError:
            answer = {"check": "host.unreachable", "msg": f"A step did not return within {timeout_s:g} s"}
        if "check" in answer:
            journal.add_problem(name, answer["check"], f"{answer['msg'].rstrip('.')}.")
        return answer

    def _record(self, journal: Journal, group: str, event: Json) -> None:
        if event["event"] == "cut_off":
            journal.stop(f"{self._place.host}, which led the run, lost all other hosts")
            journal.add_problem(self._place.host, "host.lost", "It led the run, and lost all other hosts at once.")
        if progress := journal.record(group, event):
            self._show(journal, progress)

    def _show(self, journal: Journal, progress: Progress) -> None:
        if journal.progress.takes_a_line(progress):
            self._say(progress.text)

    def _say(self, line: str) -> None:
        if not self._settings.silent:
            _print(f"preflight: {printable(line)}")


def _print(text: str) -> None:
    """The job's log may be on the disk that is full, which must not end the run."""
    with suppress(OSError):
        print(text, flush=True)
