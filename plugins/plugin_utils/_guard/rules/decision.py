"""What to do after a failed attempt, once its logs are triaged and all hosts are tested again."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ....module_utils._core.text import listing
from ..._triage.outcome import HOST, PROGRAM, UNKNOWN
from ..record import Attempt, seconds_between

EARLY_S = 1800  # a large job takes many minutes to load its checkpoint and reach its first steps


@dataclass(frozen=True)
class Situation:
    attempts: Sequence[Attempt]  # the last has just failed, and has triage's blame
    at_fault: Collection[str]  # hosts that are bad or lost
    has_spare: bool
    restarts_left: int
    named_before: Mapping[str, int]  # by host, how often triage has named it, in this job and in earlier ones


@dataclass(frozen=True)
class Decision:
    blame: str
    why: str
    starts_again: bool = True
    uses_restart: bool = False
    named: str | None = None  # the host that this failure counts against, although it passes the tests
    swaps_named: bool = False
    moves_rank_of: str | None = None
    clears_signature: bool = False  # the attempts that failed in the same way were the program's too


def decide(situation: Situation) -> Decision:
    attempt = situation.attempts[-1]
    if faulty := [host for host in attempt.did_not_pass if host in situation.at_fault]:
        return _without_the_faulty(situation, faulty)
    if attempt.did_not_pass:
        return _around_the_fabric(situation)
    may_be_the_program = attempt.blame != HOST and _is_the_same_early_failure(situation.attempts)
    if may_be_the_program and not _stays_with_one_host(situation.attempts):
        why = "The same failure came early twice, on hosts that pass the tests, so the program is at fault."
        return Decision(PROGRAM, why, starts_again=False, clears_signature=True)

    named = _named_host(situation.attempts)
    if named and situation.has_spare and (situation.named_before.get(named) or attempt.blame == PROGRAM):
        why = f"{named} passes the tests, but triage has now named it twice."
        return Decision(HOST, why, named=named, swaps_named=True)
    return _on_the_same_hosts(situation, named)


def _without_the_faulty(situation: Situation, faulty: Sequence[str]) -> Decision:
    """A lost host may get another chance. If it is lost again, that costs a restart, or it would never end."""
    why = f"The fault is in {listing(faulty)}."
    at_fault_before = {host for each in situation.attempts[:-1] if each.blame == HOST for host in each.did_not_pass}
    if at_fault_before.issuperset(faulty):
        return Decision(HOST, why, starts_again=situation.restarts_left > 0, uses_restart=situation.restarts_left > 0)
    return Decision(HOST, why)


def _around_the_fabric(situation: Situation) -> Decision:
    """Moving away costs spares, not a restart. But hosts that fail and pass by turns must not restart it for ever."""
    *earlier, attempt = situation.attempts
    why = f"{listing(attempt.did_not_pass)} did not pass the test, but no host is at fault."
    avoided_before = {host for each in earlier for host in each.did_not_pass}
    if avoided_before.isdisjoint(attempt.did_not_pass):
        return Decision(UNKNOWN, why)
    return Decision(UNKNOWN, why, starts_again=situation.restarts_left > 0, uses_restart=situation.restarts_left > 0)


def _on_the_same_hosts(situation: Situation, named: str | None) -> Decision:
    attempt = situation.attempts[-1]
    why, blame = "The job's hosts pass the tests.", attempt.blame or UNKNOWN
    if named:
        why = f"Triage names {named}, which passes the tests."
    if named and blame == PROGRAM:
        blame = HOST
    if situation.restarts_left <= 0:
        return Decision(blame, why, starts_again=False, named=named)
    # An exception on one host may come from that host, such as a missing mount, or from code that only its rank runs.
    # The next failure tells which, once the rank runs elsewhere.
    moves = attempt.suspect if blame == PROGRAM and _is_early(attempt) and len(attempt.hosts) > 1 else None
    return Decision(blame, why, uses_restart=True, named=named, moves_rank_of=moves)


def _named_host(attempts: Sequence[Attempt]) -> str | None:
    attempt = attempts[-1]
    if attempt.blame != PROGRAM:
        return attempt.suspect
    if _is_the_same_early_failure(attempts) and _stays_with_one_host(attempts):
        return attempt.suspect
    return None


def _is_the_same_early_failure(attempts: Sequence[Attempt]) -> bool:
    if len(attempts) < 2:
        return False
    before, attempt = attempts[-2:]
    if before.did_not_pass or not attempt.signature or attempt.signature != before.signature:
        return False
    return _is_early(before) and _is_early(attempt)


def _stays_with_one_host(attempts: Sequence[Attempt]) -> bool:
    """The last two failures began on the same host, and the program's rank does not explain that."""
    before, attempt = attempts[-2:]
    if not attempt.suspect or attempt.suspect != before.suspect:
        return False
    has_another_rank = attempt.hosts.index(attempt.suspect) != before.hosts.index(attempt.suspect)
    return attempt.blame != PROGRAM or has_another_rank or before.named == attempt.suspect


def _is_early(attempt: Attempt) -> bool:
    return seconds_between(attempt.started, attempt.finished or attempt.started) < EARLY_S
