"""What `recheck` and `repair` need of a scheduler, beyond its marks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json
from .policy import Mark, Scheduler


@dataclass(frozen=True)
class Activity:
    """What a node is doing, whoever has drained it."""

    trouble: str | None = None  # why nothing could be started on it, as in "Slurm has it down*"
    is_busy: bool = False  # somebody's job has its GPUs
    since_s: float | None = None  # when it was last taken out or went away, where that is known


@dataclass(frozen=True)
class Loan:
    """Nodes that a recheck borrows together."""

    name: str
    drained: Mapping[str, Mark]
    others: tuple[str, ...]
    over_ssh: bool  # the nodes are then only kept from other jobs

    def to_json(self) -> Json:
        return {**vars(self), "drained": {node: mark.to_json() for node, mark in self.drained.items()}}

    @classmethod
    def load(cls, data: Json) -> Loan:
        drained = {node: Mark.load(mark) for node, mark in data["drained"].items()}
        return cls(data["name"], drained, tuple(data["others"]), data["over_ssh"])


class Cluster(Scheduler, Protocol):
    def is_installed(self) -> bool:
        """Whether this machine has the scheduler's commands."""

    def activities(self) -> dict[str, Activity]: ...

    def allows_ssh(self, found_through: str | None) -> bool:
        """Whether a recheck may use SSH, for a fault that a run found through this scheduler, or through none."""

    def blocks(self) -> dict[str, str]:
        """By node, the set within which one loan must stay. Empty where there is no such limit."""

    def take(self, loan: Loan, seconds: float) -> dict[str, Json]:
        """Keeps other jobs off the nodes. Returns, by node, the variables with which Ansible reaches it."""

    def give_back(self, loan: Loan) -> None:
        """The drained nodes stay so. It also follows a `take` that was killed half way, and may be repeated."""

    def nodes_with_jobs(self) -> set[str]:
        """Those on which a reboot would end somebody's work."""

    def rebooter(self) -> Rebooter | None:
        """None where hosts can be rebooted only over SSH."""


class RebootRefusedError(PreflightError):
    """It is certain that the host does not reboot. After any other error, it may."""


class Rebooter(Protocol):
    def reboot(self, node: str) -> None:
        """It returns at once, and the node stays drained."""

    def booted_s(self, node: str) -> int | None: ...
