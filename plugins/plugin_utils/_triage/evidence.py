"""What a failed job's log lines say: which errors, who had them, and whom they name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.host_patterns import expand_hosts
from ...module_utils._core.nccl_log import harmful
from ...module_utils._core.report import Report
from .._controller.node_lists import NodeList
from . import kinds
from .kinds import Kind
from .placement import Placement, Who
from .progress import Progress
from .ras import RasText

_MOST_ENTRIES = 200_000  # of each table, which bounds the memory
_NCCL_HOST = re.compile(r"(?<![\w.-])(\w[\w.-]{0,252}):\d+:\d+ \[\d+\] ")
_INIT = re.compile(r"\brank (\d{1,6}) nranks (\d{1,6}) .*Init (?:START|COMPLETE)")
_BOOTSTRAP = re.compile(r"(?:Bootstrap ?: Using|OOB) (?:\[\d+\])?[^:\s]+:([0-9a-fA-F:.]+)")
_GIDS = re.compile(r"localGid (?:::ffff:)?([0-9a-f:.]+) remoteGids? ?(?:::ffff:)?([0-9a-f:.]+)")
_GLOO_PEER = re.compile(r"\[([0-9a-fA-F]*[.:][0-9a-fA-F:.]+)\]:\d+")
_SUMMARY = re.compile(r"\s(host|rank|exitcode) {2,}: (-?\w[\w.-]*)")  # torchrun's, one field a line
_KILLED = ("-4", "-7", "-8", "-9", "-11")  # a watchdog aborts (-6), and torchrun ends the others (-15)


class Evidence:
    def __init__(self, report: Report | None, nodes: NodeList | None = None) -> None:
        self.counts: Counter[str] = Counter()
        self.events: dict[tuple[Kind, Who, str | None], str] = {}  # by kind, reporter and peer, the first line
        self.placement = Placement(report, nodes)
        self.progress = Progress()
        self.timed_out: set[int] = set()
        self.unread: list[str] = []
        self._summary: dict[str, str] = {}
        self._last_to_fail: Who = None  # torch prints NCCL's last error on a line that does not say whose it is

    def read(self, lines: Iterable[str]) -> None:
        """Of one file."""
        ras, self._last_to_fail = RasText(self.add), None
        for line in lines:
            named = _NCCL_HOST.search(line)
            if named:
                self.placement.note_host(named[1])
            if named and "NCCL INFO" in line:
                self._learn(named[1], line)
            elif field := _SUMMARY.search(line):
                self._read_summary(field[1], field[2], line)
            elif launcher := kinds.of_a_launcher(line):
                self._read_launcher(*launcher, line)
            elif not ras.read(line):
                self._classify(line, named[1] if named else _writer_of(line))

    def add(self, kind: Kind, reporter: Who, line: str, peer: str | None = None) -> None:
        self.counts[kind.meaning] += 1
        if len(self.events) < _MOST_ENTRIES:
            self.events.setdefault((kind, reporter, peer), line.strip()[-240:])

    def _learn(self, host: str, line: str) -> None:
        if task := _task_of(line):
            self.placement.place(task, host)
        if address := _BOOTSTRAP.search(line):
            self.placement.place(address[1], host)
        elif init := _INIT.search(line):
            self.placement.place_in_a_communicator(int(init[1]), int(init[2]), host)

    def _read_summary(self, field: str, value: str, line: str) -> None:
        self._summary[field] = value
        if field == "host":
            self.placement.note_host(value)
        elif field == "rank" and value.isdecimal():
            self.placement.place(int(value[:6]), self._summary.get("host"))
        elif field == "exitcode" and value in _KILLED:
            self.add(kinds.CRASH, self._summary.get("host"), line)

    def _read_launcher(self, kind: Kind, hostlist: str, line: str) -> None:
        with suppress(PreflightError):
            for host in expand_hosts(hostlist):
                self.placement.note_host(host)
                self.add(kind, host, line)

    def _classify(self, line: str, reporter: Who) -> None:
        if "NCCL error" in line and reporter is not None:
            self._last_to_fail = reporter
        if isinstance(reporter, int):
            self.progress.read(line, reporter)
        if warning := harmful(line if "NCCL WARN" in line else _as_a_warning(line)):
            reporter = self._last_to_fail if reporter is None else reporter
            self.add(kinds.of_nccl(warning), reporter, line, warning["peer"])
            if gids := _GIDS.search(line):
                self.placement.place(gids[1], reporter)
                self.placement.guess(warning["peer"], gids[2])
        elif kind := kinds.of_a_rank(line):
            peer = _GLOO_PEER.search(line) if kind.peer_weight else None
            self.add(kind, reporter, line, peer[1] if peer else None)
            if kind is kinds.TIMEOUT and isinstance(reporter, int) and len(self.timed_out) < _MOST_ENTRIES:
                self.timed_out.add(reporter)


def _as_a_warning(line: str) -> str:
    """Without NCCL_DEBUG, NCCL's words appear only in torch's error."""
    words = re.search(r"(?:NET/\w+ ?:|Net ?:|socket[A-Z]\w+:|Call to (?:ibv_|recv|send)|Connect to ).*", line)
    return f"NCCL WARN {words[0]}" if words else ""


def _writer_of(line: str) -> Who:
    """Torch's prefix and mpirun's tag are the global rank. In a sub-group, torch's `Rank` is not."""
    for pattern in (r"\[rank(\d{1,6})\]", r"\[\d+,(\d{1,6})\]<std", r"(?:\[|PG 0 |default_pg\) )Rank (\d{1,6})\]"):
        if found := re.search(pattern, line):
            return int(found[1])
    return _task_of(line)


def _task_of(line: str) -> str | None:
    """The label of `srun -l`. It is no rank, since a task may be a torchrun with many."""
    label = re.match(r"\s*(\d{1,7}): ", line)
    return f"task {label[1]}" if label else None
