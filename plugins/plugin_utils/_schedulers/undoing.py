"""Take a drain back where others have drained at the same moment, so that each had counted before any was drained."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NoReturn

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.text import listing
from .policy import Plan, Scheduler, Standing, held_after

_TRIES_TO_UNDO = 3


def undo_if_too_many(plan: Plan, scheduler: Scheduler, nodes: Mapping[str, Standing], most_share: float) -> None:
    """`nodes` were read after the plan was applied."""
    if held_after(Plan(), nodes) > most_share * len(nodes):
        why = f"other nodes failed at the same time, and preflight_drain_share is {most_share:g}."
        _undo(plan, scheduler, f"{why} Look for a common cause.")


def undo_unconfirmed(plan: Plan, scheduler: Scheduler, error: PreflightError) -> NoReturn:
    _undo(plan, scheduler, f"the drain could not be confirmed to be within preflight_drain_share: {error}")


def _undo(plan: Plan, scheduler: Scheduler, why: str) -> NoReturn:
    for __ in range(_TRIES_TO_UNDO):
        try:
            Plan(dict.fromkeys(plan.marks)).apply(scheduler)
        except PreflightError as error:
            failure = str(error)
        else:
            raise PreflightError(f"Nothing was drained: {why}")
    raise PreflightError(f"{listing(plan.marks)} may still be drained, although {why.rstrip('.')}. {failure}")
