"""What a failed job's logs and dumps say: which errors, who had them, and whom they name."""

from __future__ import annotations

from collections import Counter

from ...module_utils._core.report import Report
from .._controller.inputs.node_lists import NodeList
from .course import Event, Key
from .kinds import Kind
from .placement import Placement
from .progress import Progress
from .reasons import Reasons


class Evidence:
    def __init__(self, report: Report | None, nodes: NodeList | None = None) -> None:
        self.counts: Counter[str] = Counter()  # of all lines, also those of errors that the job survived
        self.events: dict[Key, Event] = {}
        self.placement = Placement(report, nodes)
        self.progress = Progress()
        self.reasons = Reasons()
        self.unread: list[str] = []

    def add(self, kind: Kind, host: str, line: str) -> None:
        """From a report of NCCL's RAS, which has no order."""
        self.counts[kind.meaning] += 1
        self.events.setdefault((kind, host, None), Event(line.strip()))
