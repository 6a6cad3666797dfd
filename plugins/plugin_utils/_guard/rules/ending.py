"""When an attempt is over, and how it ended, from what its hosts have reported."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ....module_utils._core.text import duration, listing
from .. import signals
from ..record import FAILED, HOST_LOST, SIGNALLED, STALLED, SUCCEEDED

_WARNED_FOR_S = 300  # a job that exits within this time of a warning signal has obeyed it
_LAST_WORDS_S = 2  # for the other ranks to log their side of a failure


@dataclass
class HostState:
    """Times are seconds since the watch began. None stands for never."""

    code: int | None = None  # of its command; below 0 for a signal
    exited_s: float | None = None
    output_s: float | None = None
    traffic_s: float | None = None
    signal: int | None = None  # the last that came from outside; a warning does not replace an ending one
    signal_s: float | None = None
    unreachable_s: float | None = None  # since when it cannot be reached
    is_gone: bool = False  # the host answers, but our task on it has ended without a result


class Limits(NamedTuple):
    stall_s: float
    unreachable_s: float
    start_skew_s: float  # how far apart the hosts may be before they first communicate
    sees_traffic: bool = True  # if not, a quiet job that works cannot be told from one that hangs


class Ending(NamedTuple):
    how: str
    cause: str
    hosts: tuple[str, ...] = ()  # where it showed, the earliest first
    signal: int | None = None


States = Mapping[str, HostState]


def ending_of(states: States, now_s: float, limits: Limits) -> Ending | None:
    """None while the attempt goes on."""
    lost = _lost_hosts(states, now_s, limits)
    running = [name for name, state in states.items() if state.code is None and not state.is_gone]
    is_stalled = limits.sees_traffic and now_s - last_activity_s(states) > limits.stall_s

    if number := _signal_to_the_job(states, now_s):
        if set(running) - set(lost) and (number in signals.ENDING or not is_stalled):
            return None  # the job has its time to save
        if not running or number in signals.ENDING:
            return Ending(SIGNALLED, f"The job got {signals.name_of(number)}.", signal=number)
    if all(state.code == 0 for state in states.values()):
        return Ending(SUCCEEDED, "The command succeeded on all hosts.")
    if lost:
        return Ending(HOST_LOST, f"{listing(lost)} stopped answering.", lost)
    if failure := _failure(states, running, now_s, limits):
        return failure
    if is_stalled:
        return Ending(STALLED, f"The job printed nothing and sent no traffic for {duration(limits.stall_s)}.")
    return None


def last_activity_s(states: States) -> float:
    return max(max(state.output_s or 0, state.traffic_s or 0) for state in states.values())


def last_traffic_s(states: States) -> float | None:
    return max((state.traffic_s for state in states.values() if state.traffic_s is not None), default=None)


def _signal_to_the_job(states: States, now_s: float) -> int | None:
    """Slurm signals every host. A signal on a few alone, as when one shuts down, is a failure of those."""
    numbers = []
    able_to_tell = [state for state in states.values() if state.unreachable_s is None]
    for state in able_to_tell:
        if state.signal is None or state.signal_s is None:
            continue
        if state.signal in signals.ENDING or now_s - state.signal_s < _WARNED_FOR_S:
            numbers.append(state.signal)
    if 2 * len(numbers) > len(able_to_tell):
        return numbers[0]
    return None


def _lost_hosts(states: States, now_s: float, limits: Limits) -> tuple[str, ...]:
    """If the job has communicated since, only the management network is in doubt, and the host gets longer."""
    traffic_s = last_traffic_s(states)
    lost = []
    for name, state in states.items():
        if state.code == 0 or state.unreachable_s is None:
            continue
        has_communicated_since = traffic_s is not None and traffic_s > state.unreachable_s
        patience_s = limits.stall_s if has_communicated_since else limits.unreachable_s
        if now_s - state.unreachable_s >= patience_s:
            lost.append(name)
    return tuple(lost)


def _failure(states: States, running: list[str], now_s: float, limits: Limits) -> Ending | None:
    failed = {name: state for name, state in states.items() if state.code or state.is_gone}
    if not failed:
        return None
    in_order = sorted(failed, key=lambda name: failed[name].exited_s or 0)
    first = failed[in_order[0]]
    # A failure that all hosts will have must not look like that of the fastest one.
    has_communicated = last_traffic_s(states) is not None
    wait_s = _LAST_WORDS_S if has_communicated else limits.start_skew_s
    if running and now_s - (first.exited_s or 0) < wait_s:
        return None
    where = listing(host for host, state in failed.items() if state.code == first.code)
    return Ending(FAILED, f"{what_happened(first)} on {where}.", tuple(in_order))


def what_happened(state: HostState) -> str:
    if state.code is None:
        return "The task that runs the command did not start, or was killed,"
    if state.code < 0:
        return f"The command was killed by {signals.name_of(-state.code)}"
    return f"The command exited with code {state.code}"
