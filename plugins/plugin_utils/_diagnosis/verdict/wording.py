"""Evidence put into words."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

from ....module_utils._core.payloads import spec_of
from ....module_utils._core.records import Measurement
from ....module_utils._core.text import bit_rate
from ..search.outcomes import Outcome

LOSS_WORTH_NAMING = 0.001
_CLEARLY_SLOWER = 0.8
_STATUS = {
    "timeout": "timed out",
    "error": "failed",
    "crashed": "lost a worker",
    "wrong": "gave wrong values",
    "invalid": "left by another NIC",
}
_PHASES: dict[str | None, str] = {
    "device": "while opening the GPU",
    "init": "while connecting",
    "groups": "while forming process groups",
    "small message": "on the first small message",
    "large message": "on the first large message",
    "first operation": "in the first operation",
    "measure": "while measuring",
}


def failure_text(failures: Sequence[Measurement]) -> str:
    (status, phase), __ = Counter((item.status, item.phase) for item in failures).most_common(1)[0]
    error = next((item.error for item in failures if (item.status, item.phase) == (status, phase) and item.error), None)
    when = "" if failures[0].launch else f" {_PHASES.get(phase, f'in the phase {phase}')}"
    return f"{_STATUS.get(status, status)}{when}" + (f" ({error})" if error else "")


def symptom(failures: Sequence[Outcome], reference: float | None) -> str:
    """How trials went wrong, to follow their subject: 'timed out while connecting', 'ran at 96 Gb/s, against 388'."""
    hard = [item.failure for item in failures if item.failure]
    if hard:
        return failure_text(hard)
    timed = failures[0].timed[0]
    figure = spec_of(timed).figure
    text = partial(bit_rate, beside=reference) if figure.in_words is bit_rate else figure.text
    speed = statistics.median(min(item.speeds) for item in failures)
    loss = statistics.median(item.loss for item in failures)
    said = f"ran at {text(speed)}"
    if timed.variant:
        said += f" ({timed.variant})"
    if reference:
        said += f", against {text(reference)}"
    if both := slower_in_duplex(failures):
        said += f", and at {text(both)} while both directions run"
    if loss >= LOSS_WORTH_NAMING:
        said += f", with {loss:.1%} of the packets retransmitted"
    return said


def slower_in_duplex(trials: Sequence[Outcome]) -> float | None:
    """Their speed while both directions run, where that is clearly the lower one."""
    measured = [(item.duplex, min(item.speeds)) for item in trials if item.duplex]
    if not measured:
        return None
    both, one_way = (statistics.median(speeds) for speeds in zip(*measured))
    return float(both) if both < _CLEARLY_SLOWER * one_way else None


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def statuses(failures: Iterable[Outcome]) -> set[str]:
    return {item.failure.status if item.failure else "slow" for item in failures}
