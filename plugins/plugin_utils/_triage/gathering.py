"""Read all of a job's files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from ...module_utils._core.errors import PreflightError
from .dumps import read_dump
from .evidence import Evidence
from .log_reader import LogReader
from .placement import is_address
from .reading import Reading


def gather(
    paths: Sequence[Path],
    evidence: Evidence,
    ranks_per_host: int | None = None,
    *,
    show_progress: Callable[[str], None] | None = None,
) -> None:
    """A file that is damaged is noted, and the others are read."""
    reading = Reading(paths, show_progress)
    writers = evidence.placement.writers_of(paths)
    for path in paths:
        reading.begin(path)
        try:
            if not read_dump(path, evidence):
                LogReader(path, evidence, writers.get(path)).read(reading.advance)
        except PreflightError as error:
            evidence.unread.append(str(error))
    placement = evidence.placement
    reporters = {key[1] for key in evidence.events}
    ranks = evidence.progress.ranks | {who for who in reporters if isinstance(who, int)}
    placement.place_tasks(reporters)
    placement.complete(max(ranks, default=0) + 1, ranks_per_host)
    named = reporters | {key[2] for key in evidence.events}
    if any(is_address(placement.name_of(who)) for who in named):
        placement.look_up_hosts()
