"""Who coordinates a direct launch once the host that did is lost.

The coordinator names its successors to every agent. When it is lost, the agents call those in turn, on the same port
and with the same secret, and the first that answers starts the run again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

MOST_SUCCESSIONS = 3


@dataclass(frozen=True)
class Seat:
    """A host of the launch."""

    host: str
    address: str
    tasks: int


@dataclass
class Succession:
    """What one agent knows of it."""

    coordinator: Seat | None = None
    successors: list[Seat] = field(default_factory=list)
    lost: list[Seat] = field(default_factory=list)

    def advance(self) -> Seat | None:
        """Give up the coordinator, and return the next, if there is one."""
        if not self.coordinator or not self.successors or len(self.lost) == MOST_SUCCESSIONS:
            return None
        self.lost.append(self.coordinator)
        self.coordinator = self.successors.pop(0)
        return self.coordinator


def successors_among(others: Sequence[Seat]) -> list[Seat]:
    """They are far apart in the order of the ranks, so that one rack is unlikely to hold them all."""
    if not others:
        return []
    return list(dict.fromkeys((others[0], others[-1], others[len(others) // 2])))


def has_majority(joined_tasks: int, all_tasks: int) -> bool:
    """A host whose own link has failed also believes that the coordinator is lost. It must not report on the rest."""
    return 2 * joined_tasks > all_tasks
