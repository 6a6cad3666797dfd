"""From a test's report to the next attempt, or to the end of the job: apply the rules, and say so."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from ....module_utils._core.report import Report
from ....module_utils._core.text import counted, listing
from ....module_utils._core.topology import Level
from ..._triage.outcome import PROGRAM
from ..record import BAD, LOST, NAMED, Attempt, LeftOut, Record, now
from ..rules.choice import choose, with_rank_moved
from ..rules.decision import Decision, Situation, decide
from ..rules.standing import first_problem, hosts_that_are, topology_of, usable_by_group

GAVE_UP, REFUSED, PROGRAM_AT_FAULT = 1, 2, 3


class FinishedError(Exception):
    """Nothing is started again."""

    def __init__(self, code: int, result: str) -> None:
        super().__init__(result)
        self.code, self.result = code, result


class Planning:
    def __init__(self, record: Record, report: Report, run: Path, say: Callable[[str], None]) -> None:
        self._record, self._report, self._run, self._say = record, report, run, say

    def next_attempt(self, earlier_report: Report | None, named_by_other_jobs: Counter[str]) -> Attempt:
        record = self._record
        self._leave_out_the_faulty()
        last = record.attempts[-1] if record.attempts else None
        decision = self._judge(last, named_by_other_jobs) if last else None
        before = last.hosts if last else []
        doubts = named_by_other_jobs + record.times_named
        topology = topology_of(filter(None, (earlier_report, self._report)))
        hosts = choose(self._usable(), record.needed, topology, doubts, before)
        if not hosts:
            raise FinishedError(GAVE_UP, self._too_few())
        if last and decision:
            hosts = self._after(last, decision, hosts)
        elif passed_over := doubts.keys() & (self._all_usable() - set(hosts)):
            self._say(
                f"{listing(passed_over)} passed the test, but is kept as a spare: triage named it in an earlier job."
            )
        attempt = Attempt(len(record.attempts) + 1, hosts, str(self._run), self._ranks_per_host(hosts[0]), now())
        has_one_rank = len(hosts) * self._ranks_per_host(hosts[0]) == 1  # then it has no traffic to hide
        attempt.sees_traffic = has_one_rank or topology.level_crossed(hosts) > Level.NVLINK
        if not attempt.sees_traffic:
            self._say(
                f"--stall-s does not apply to attempt {attempt.number}: "
                "the guard cannot see traffic within one host or one NVLink domain."
            )
        return attempt

    def _usable(self) -> list[list[str]]:
        return usable_by_group(self._report, self._record.hosts_left_out)

    def _all_usable(self) -> set[str]:
        return {host for group in self._usable() for host in group}

    def _leave_out_the_faulty(self) -> None:
        """A bad host stays out even if it passes later, since many faults are intermittent."""
        for verdict, reason in (("bad", BAD), ("unreachable", LOST)):
            known = self._record.left_out_for(reason)
            for host, why in hosts_that_are(verdict, self._report).items():
                if host not in known:
                    self._record.left_out.append(LeftOut(host, reason, why, str(self._run)))
                    self._say(f"{host} is {reason}: {why}")

    def _judge(self, last: Attempt, named_by_other_jobs: Counter[str]) -> Decision:
        record, usable = self._record, self._all_usable()
        at_fault = record.left_out_for(BAD, LOST)
        last.retest = str(self._run)
        last.did_not_pass = [host for host in last.hosts if host not in usable]
        found = [f"{host}: {at_fault[host]}" for host in last.did_not_pass if host in at_fault]
        if last.did_not_pass and not found:
            found = list(filter(None, [first_problem(self._report, last.did_not_pass)]))
        last.evidence = found + last.evidence

        has_spare = any(len(group) > record.needed for group in self._usable() if last.hosts[0] in group)
        named_before = named_by_other_jobs + record.times_named
        decision = decide(Situation(record.attempts, at_fault, has_spare, record.restarts_left, named_before))
        last.blame, last.named, last.decision = decision.blame, decision.named, decision.why
        last.used_restart = decision.uses_restart
        self._blame_the_program(decision)
        if decision.is_final:
            raise FinishedError(PROGRAM_AT_FAULT, decision.why)
        self._say(decision.why)
        if not decision.starts_again:
            spent = f"No restart is left (--restarts is {record.restarts})."
            if decision.blame == PROGRAM:
                raise FinishedError(PROGRAM_AT_FAULT, f"The logs show that the program is at fault. {spent}")
            raise FinishedError(GAVE_UP, spent)
        if decision.named and decision.swaps_named:
            record.left_out.append(LeftOut(decision.named, NAMED, decision.why))
        return decision

    def _blame_the_program(self, decision: Decision) -> None:
        """No host stays under suspicion for a failure that has turned out to be the program's."""
        for attempt in decision.the_programs:
            if attempt.named:
                self._record.take_back({attempt.named}, NAMED)
            attempt.blame, attempt.named, attempt.decision = PROGRAM, None, decision.why

    def _after(self, last: Attempt, decision: Decision, hosts: list[str]) -> list[str]:
        for rank, (before, host) in enumerate(zip(last.hosts, hosts)):
            if host != before:
                self._say(f"{host} takes the place of {before}, as node rank {rank}.")
        if decision.uses_restart:
            self._say(
                f"This uses restart {self._record.restarts - self._record.restarts_left} of {self._record.restarts}."
            )
        if not decision.moves_rank_of:
            return hosts
        moved = with_rank_moved(hosts, decision.moves_rank_of)
        pair = listing(host for host, before in zip(moved, hosts) if host != before)
        self._say(f"{pair} exchange their ranks, to show whether the failure follows the host or the rank.")
        return moved

    def _too_few(self) -> str:
        record, groups = self._record, self._usable()
        most = max(map(len, groups), default=0)
        words = [
            f"Too few good hosts are left: the job needs {record.needed}, and {counted(most, 'host')} can be used."
        ]
        if record.left_out:
            words.append(f"Left out: {listing(record.hosts_left_out)}.")
        others = self._report.hosts.keys() - self._all_usable() - set(record.hosts_left_out)
        if others and (problem := first_problem(self._report, others)):
            words.append(f"No host is blamed for this: {problem}")
        return " ".join(words)

    def _ranks_per_host(self, host: str) -> int:
        """As many as were tested."""
        facts = self._report.hosts[host].record.facts
        settings = self._report.run.settings_of({host: self._report.hosts[host].record})[host]
        return settings.ranks_per_host or (len(facts["gpus"]) if facts else 0) or 1
