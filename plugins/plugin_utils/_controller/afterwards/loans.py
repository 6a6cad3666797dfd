"""Nodes that a recheck has borrowed go back to their scheduler, however the recheck ends."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from ....module_utils._core.records import Json
from ....module_utils._core.text import listing
from ..._schedulers.choice import scheduler_named
from ..._schedulers.cluster import Cluster, Loan
from ..run.janitor import Duty, janitors_failures, start_janitor


def borrow(
    cluster: Cluster, loan: Loan, seconds: float, controller_pid: int, reports: Path
) -> tuple[dict[str, Json], Json]:
    """Returns each node's variables, and the receipt for `give_back`."""
    task = f"give {listing([*loan.drained, *loan.others])} back to {cluster.name}"
    if loan.drained:
        task += f" with {listing(loan.drained)} still drained"
    owed = {**loan.to_json(), "scheduler": cluster.name}
    note = start_janitor(controller_pid, partial(cluster.give_back, loan), reports, Duty(task, owed))
    return cluster.take(loan, seconds), {**owed, "note": note}


def give_back(receipts: Sequence[Json]) -> None:
    """The drained nodes stay so. If this fails, the janitor tries again."""
    for receipt in receipts:
        scheduler_named(receipt["scheduler"]).give_back(Loan.load(receipt))
        Path(receipt["note"]).unlink(missing_ok=True)


def give_back_for_janitors(reports: Path) -> Iterator[str]:
    """What they have failed to. Another user's note could name any node, so only our own are obeyed."""
    for failure in janitors_failures(reports):
        if failure.duty.loan and failure.note.stat().st_uid == os.geteuid():
            give_back([{**failure.duty.loan, "note": failure.note}])
            yield f"After an interrupted run, we had yet to {failure.duty.task}. That is done now."
