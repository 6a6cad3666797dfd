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
    the_programs: Sequence[Attempt] = ()  # the attempts whose failure has turned out to be the program's
    is_final: bool = False  # no restart would help


def decide(situation: Situation) -> Decision:
    attempt = situation.attempts[-1]
    if faulty := [host for host in attempt.did_not_pass if host in situation.at_fault]:
        return _without_the_faulty(situation, faulty)
    if attempt.did_not_pass:
        return _around_the_fabric(situation)
    if attempt.blame != HOST and (decision := _against_the_program(situation)):
        return decision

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


def _against_the_program(situation: Situation) -> Decision | None:
    """A program that fails late has made progress, so it is still worth its restarts."""
    attempts = situation.attempts
    alike = [each for each in attempts if each.signature == attempts[-1].signature and not each.did_not_pass]
    rank = _suspects_rank(attempts[-1])
    on_that_rank = [each for each in alike if _suspects_rank(each) == rank]
    follows_the_rank = len({each.suspect for each in on_that_rank}) > 1

    is_early_twice = _is_the_same_failure(attempts) and all(map(_is_early, attempts[-2:]))
    if is_early_twice and (follows_the_rank or not _stays_with_one_host(attempts)):
        why = "The same failure came early twice, on hosts that pass the tests, so the program is at fault."
        return Decision(PROGRAM, why, starts_again=False, the_programs=alike, is_final=True)
    if follows_the_rank:
        why = f"The failure has followed node rank {rank} to another host, so the program is at fault."
        may_restart = situation.restarts_left > 0
        return Decision(PROGRAM, why, starts_again=may_restart, uses_restart=may_restart, the_programs=on_that_rank)
    return None


def _on_the_same_hosts(situation: Situation, named: str | None) -> Decision:
    attempt = situation.attempts[-1]
    why, blame = "The job's hosts pass the tests.", attempt.blame or UNKNOWN
    if named:
        why = f"Triage names {named}, which passes the tests."
    if named and blame == PROGRAM:
        blame = HOST
    if situation.restarts_left <= 0:
        return Decision(blame, why, starts_again=False, named=named)
    # A failure on one host may come from that host, such as a missing mount, or from code that only its rank runs.
    # The next failure tells which, once the rank runs elsewhere.
    is_known_to_be_the_host = attempt.blame == HOST or (named and _stays_with_one_host(situation.attempts))
    moves = None if is_known_to_be_the_host or len(attempt.hosts) == 1 else attempt.suspect
    return Decision(blame, why, uses_restart=True, named=named, moves_rank_of=moves)


def _named_host(attempts: Sequence[Attempt]) -> str | None:
    attempt = attempts[-1]
    if attempt.blame != PROGRAM:
        return attempt.suspect
    if _is_the_same_failure(attempts) and _stays_with_one_host(attempts):
        return attempt.suspect
    return None


def _is_the_same_failure(attempts: Sequence[Attempt]) -> bool:
    if len(attempts) < 2:
        return False
    before, attempt = attempts[-2:]
    return bool(attempt.signature) and attempt.signature == before.signature and not before.did_not_pass


def _stays_with_one_host(attempts: Sequence[Attempt]) -> bool:
    """The last two failures began on the same host, and the program's rank does not explain that."""
    if len(attempts) < 2:
        return False
    before, attempt = attempts[-2:]
    if not attempt.suspect or attempt.suspect != before.suspect:
        return False
    has_another_rank = _suspects_rank(attempt) != _suspects_rank(before)
    return attempt.blame != PROGRAM or has_another_rank or before.named == attempt.suspect


def _suspects_rank(attempt: Attempt) -> int | None:
    return attempt.hosts.index(attempt.suspect) if attempt.suspect else None


def _is_early(attempt: Attempt) -> bool:
    return seconds_between(attempt.started, attempt.finished or attempt.started) < EARLY_S
