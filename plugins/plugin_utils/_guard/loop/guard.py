"""The loop: test, choose, start, watch, collect, triage, and test again."""

from __future__ import annotations

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.report import Report
from ....module_utils._core.text import counted, duration, listing
from ..._report.storage.stored import load_report
from .. import signals
from ..attempt_files import AttemptFiles
from ..host.standby import is_taken_over
from ..orders import Orders
from ..record import HOST_LOST, LOST, SIGNALLED, SUCCEEDED, Attempt, LeftOut, Record, now, seconds_between
from ..rules.ending import Ending
from .advice import first_with_the_last_failure, how_to_drain
from .allocation import Allocation, JobIsEndingError
from .book import Book, named_by_other_jobs
from .console import Console
from .failure import note_outcome, triage
from .planning import GAVE_UP, PROGRAM_AT_FAULT, REFUSED, FinishedError, Planning
from .roll_call import answering
from .standbys import Standbys
from .testing import run_test
from .watch import Watch

_MOST_TESTS = 3  # in a row that give no verdict
_SLURM_FIRST_S = 1  # a signal that Slurm sends to the whole job reaches the hosts before the loop's copy of it


class TakenOverError(Exception):
    """A standby has become the loop."""


class Guard:
    def __init__(self, orders: Orders, record: Record, console: Console) -> None:
        self._orders, self._record, self._console = orders, record, console
        self._book = Book(orders, record, console)
        self._allocation = Allocation(orders, self._book.event)
        self._standbys = Standbys(self._allocation)
        self._report: Report | None = None  # of the test before the last attempt
        self._watch: Watch | None = None
        self._signal: int | None = None

    async def run(self) -> int:
        """Returns the exit code."""
        self._working = asyncio.create_task(self._work())
        for number in signals.PASSED_ON:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(number, self._take_signal, number)
        keeping = asyncio.create_task(self._standbys.keep())
        await asyncio.wait([self._working, keeping], return_when=asyncio.FIRST_COMPLETED)
        if keeping.done():
            keeping.result()
            self._working.cancel()
            raise TakenOverError
        end = await self._end_of_the_work()
        await self._finish(end)
        keeping.cancel()
        await self._standbys.dismiss()
        return end.code

    async def _end_of_the_work(self) -> FinishedError:
        try:
            return await self._working
        except FinishedError as end:
            return end
        except (asyncio.CancelledError, JobIsEndingError):
            number = self._signal or signal.SIGTERM
            return FinishedError(128 + number, "The job is being ended, so nothing is started.")
        except (PreflightError, OSError) as error:
            return FinishedError(GAVE_UP if self._record.attempts else REFUSED, f"The guard cannot go on: {error}")

    async def _work(self) -> FinishedError:
        if self._orders.term > 1:
            await self._take_over()
        while True:
            last = self._record.attempts[-1] if self._record.attempts else None
            if last and last.ended == SUCCEEDED:
                return FinishedError(0, "The command succeeded.")
            if self._signal or (last and last.ended == SIGNALLED):
                raise JobIsEndingError
            run, report = await self._test()
            named = await asyncio.to_thread(named_by_other_jobs, self._orders.folder)
            planning = Planning(self._record, report, run, self._book.event)
            # In a thread, like all that takes long with thousands of hosts, so that the standbys still hear from us.
            attempt = await asyncio.to_thread(planning.next_attempt, self._report, named)
            self._report = report
            await self._start(attempt, report)

    async def _take_over(self) -> None:
        self._book.event(f"The host that ran the guard is lost. {os.environ['SLURMD_NODENAME']} takes over.")
        lost = self._record.left_out_for(LOST)
        self._standbys.choose_among([host for host in await self._allocation.hosts() if host not in lost])
        await self._save()
        last = self._record.attempts[-1] if self._record.attempts else None
        if last:
            with suppress(PreflightError):  # it may have been pruned
                self._report = await asyncio.to_thread(load_report, Path(last.run))
        if last and not last.ended:
            await self._see_through(last, Watch(self._allocation, self._console, last))

        def is_left_over(name: str) -> bool:
            label = name.removeprefix(f"{self._orders.folder.name}-")
            return label.startswith(("test-", "attempt-", "roll-call-"))

        await self._allocation.signal_steps(is_left_over, signal.SIGKILL)

    # Testing

    async def _test(self) -> tuple[Path, Report]:
        """A test that gives no verdict is run again without the hosts that were lost in it."""
        for number in range(1, _MOST_TESTS + 1):
            hosts = await self._hosts_that_answer()
            self._book.event(f"Testing {counted(len(hosts), 'host')}: {listing(hosts)}.")
            await self._save()
            try:
                run = await run_test(self._allocation, self._console, hosts, self._record.left_out_for(LOST))
            except PreflightError as error:
                if number == _MOST_TESTS:
                    raise
                self._book.event(f"The test gave no verdict: {error}")
                continue
            report = await asyncio.to_thread(load_report, run)
            if not report.run.stopped or report.selected_hosts:
                break
        in_the_job = await self._allocation.hosts()  # the job may also have been pre-empted meanwhile
        self._lose(set(self._record.hosts) - set(in_the_job), "Slurm has taken it out of the job.")
        return run, report

    async def _hosts_that_answer(self) -> list[str]:
        record, settings = self._record, self._orders.settings
        in_the_job = await self._allocation.hosts()
        self._lose(set(record.hosts) - set(in_the_job), "Slurm has taken it out of the job.")
        asked = in_the_job
        if len(record.hosts) - len(record.hosts_left_out) >= record.needed:  # or else the lost hosts get another chance
            asked = [host for host in in_the_job if host not in record.left_out_for(LOST)]
        # A node's first step waits for its prolog.
        patience_s = settings.host_timeout_s if record.attempts else settings.join_timeout_s
        hosts = await answering(self._allocation, asked, patience_s=patience_s)
        record.take_back(set(hosts), LOST)
        self._lose(set(asked) - set(hosts), "Slurm cannot start a step on it.")
        self._standbys.choose_among(hosts)
        return hosts

    def _lose(self, hosts: set[str], why: str) -> None:
        for host in sorted(hosts - self._record.left_out_for(LOST).keys()):
            self._record.left_out.append(LeftOut(host, LOST, why))
            self._book.event(f"{host} is lost: {why}")

    # An attempt

    async def _start(self, attempt: Attempt, report: Report) -> None:
        self._note_time_lost(attempt.started)
        self._record.attempts.append(attempt)
        self._book.event(f"Attempt {attempt.number} starts on {_in_rank_order(attempt.hosts)}.")
        await self._save()
        watch = Watch(self._allocation, self._console, attempt)
        await watch.launch(report)
        await self._see_through(attempt, watch)

    async def _see_through(self, attempt: Attempt, watch: Watch) -> None:
        def announce(ending: Ending) -> None:
            lasted = duration(seconds_between(attempt.started, now()))
            self._book.event(f"Attempt {attempt.number} ends after {lasted}. {ending.cause}")

        self._watch = watch
        ending = await watch.run(announce)
        attempt.ended, attempt.cause, attempt.finished = ending.how, ending.cause, now()
        if ending.how == SIGNALLED:
            has_succeeded = all(state.code == 0 for state in watch.states.values())
            code = 0 if has_succeeded else 128 + (ending.signal or 0)
            raise FinishedError(code, f"{ending.cause} Nothing is started again.")
        if ending.how == HOST_LOST:
            self._lose(set(ending.hosts), f"It stopped answering in attempt {attempt.number}.")
        if ending.how != SUCCEEDED:
            files = AttemptFiles(self._orders, attempt.number)
            outcome = await asyncio.to_thread(triage, attempt, files, self._report)
            note_outcome(attempt, outcome, ending, watch.states, self._book.masked)
            self._book.event(attempt.evidence[0])
        self._watch = None
        await self._save()

    def _take_signal(self, number: int) -> None:
        """It goes to a running attempt, and ends anything else. A second Ctrl-C ends the attempt too."""
        is_repeated = number == self._signal == signal.SIGINT
        if number in signals.ENDING or not self._watch:
            self._signal = number
        if not self._watch:
            self._working.cancel()
        elif is_repeated:
            self._watch.tell_all("end")
        else:
            asyncio.get_running_loop().call_later(_SLURM_FIRST_S, self._watch.pass_on, number)

    # The record

    async def _save(self) -> None:
        if await asyncio.to_thread(is_taken_over, self._orders):
            raise TakenOverError
        try:
            await asyncio.to_thread(self._book.save)
        except OSError as error:  # a full disk must not end the job
            self._console.say(f"The record cannot be written: {error}")

    def _note_time_lost(self, until: str) -> None:
        for attempt in self._record.attempts[-1:]:
            if attempt.blame and attempt.worked_until:
                attempt.lost_s = round(seconds_between(attempt.worked_until, until), 1)

    async def _finish(self, end: FinishedError) -> None:
        record = self._record
        record.finished, record.exit_code, record.result = now(), end.code, self._book.masked(end.result)
        self._note_time_lost(record.finished)
        for attempt in record.attempts[-1:]:
            if not attempt.ended:
                attempt.ended, attempt.cause, attempt.finished = SIGNALLED, record.result, record.finished
        self._book.event(record.result)
        if end.code == PROGRAM_AT_FAULT and (first := first_with_the_last_failure(record)):
            self._console.say(f"The first traceback, of attempt {first.number}:")
            self._console.write(1, f"{first.traceback}\n".encode(errors="replace"))
        for line in how_to_drain(record, self._orders):
            self._book.event(line)
        await self._save()
        self._console.say(f"Timeline: {self._orders.folder / 'guard.html'}")


def _in_rank_order(hosts: list[str]) -> str:
    if len(hosts) > 8:
        return f"{len(hosts)} hosts, from {hosts[0]} to {hosts[-1]}"
    return ", ".join(hosts)
