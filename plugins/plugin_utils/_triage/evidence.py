"""What a failed job's log lines say: which errors, who had them, and whom they name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from ...module_utils._core import nccl_warnings
from ...module_utils._core.errors import PreflightError
from ...module_utils._core.host_patterns import expand_hosts
from ...module_utils._core.report import Report
from .._controller.inputs.node_lists import NodeList
from . import kinds
from .kinds import Kind
from .lines import Hints, hints_from, nccls_host, task_of, warning_in, writer_of
from .logs import Line
from .placement import Placement, Who
from .progress import Progress
from .ras import RasText
from .reasons import Reasons

_MOST_ENTRIES = 200_000  # of each table, which bounds the memory
_INIT = re.compile(r" rank (\d{1,6}) nranks (\d{1,6}) .{0,400}Init (?:START|COMPLETE)")
_BOOTSTRAP = re.compile(r"(?:Bootstrap ?: Using|OOB) (?:\[\d+\])?[^:\s]+:([0-9a-fA-F:.]+)")
_GIDS = re.compile(r"localGid (?:::ffff:)?([0-9a-f:.]+) remoteGids? ?(?:::ffff:)?([0-9a-f:.]+)")
_OWN_EFA = re.compile(r"My EFA addr: fi_addr_efa://\[([0-9a-f:]+)\]")
_GLOO_PEER = re.compile(r"\[([0-9a-fA-F]*[.:][0-9a-fA-F:.]+)\]:\d+")
_SUMMARY = re.compile(r"\s(host|rank|exitcode) {2,}: (-?\w[\w.-]*)")  # torchrun's, one field a line
_KILLED = ("-4", "-7", "-8", "-9", "-11")  # a watchdog aborts (-6), and torchrun ends the others (-15)


class Evidence:
    def __init__(self, report: Report | None, nodes: NodeList | None = None) -> None:
        self.counts: Counter[str] = Counter()
        self.events: dict[tuple[Kind, Who, str | None], str] = {}  # by kind, reporter and peer, the first line
        self.placement = Placement(report, nodes)
        self.progress = Progress()
        self.reasons = Reasons()
        self.timed_out: set[int] = set()
        self.unread: list[str] = []
        self._summary: dict[str, str] = {}
        self._last_to_fail: Who = None  # torch prints NCCL's last error on a line that does not say whose it is

    def read(self, lines: Iterable[Line]) -> None:
        """Of one file."""
        ras, self._last_to_fail = RasText(self.add), None
        for line, words in lines:
            hints, host = hints_from(words), nccls_host(line)
            if host and host not in self.placement.hosts:
                self.placement.note_host(host)
            if host and "NCCL INFO" in line:
                self._learn(host, line, hints)
            elif hints.summary and (field := _SUMMARY.search(line)):
                self._read_summary(field[1], field[2], line)
            elif hints.launcher_rules and (launcher := kinds.first_match(hints.launcher_rules, line)):
                self._read_launcher(*launcher, line)
            elif not (hints.ras and ras.read(line)):
                self._classify(line, hints, host or writer_of(line))

    def add(self, kind: Kind, reporter: Who, line: str, peer: str | None = None) -> None:
        self.counts[kind.meaning] += 1
        event = kind, reporter, peer
        # Pairs of hosts are many. A flood of them must leave room for a host's own error.
        room = _MOST_ENTRIES if peer else 2 * _MOST_ENTRIES
        if event not in self.events and len(self.events) < room:
            self.events[event] = line.strip()[-240:]

    def _learn(self, host: str, line: str, hints: Hints) -> None:
        if task := task_of(line):
            self.placement.place(task, host)
        if hints.reason:
            self.reasons.read_info(line, host)
        if not hints.start:
            return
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

    def _read_launcher(self, kind: Kind, found: re.Match[str], line: str) -> None:
        for host in _hosts_in(found[1]):
            self.placement.note_host(host)
            self.add(kind, host, line)

    def _classify(self, line: str, hints: Hints, reporter: Who) -> None:
        if hints.nccl_error and reporter is not None:
            self._last_to_fail = reporter
        if hints.progress and isinstance(reporter, int):
            self.progress.read(line, reporter)
        warning = warning_in(line, hints)
        warned_by = self._last_to_fail if reporter is None else reporter
        if warning:
            self.reasons.read_warning(warning, warned_by, is_fatal=hints.fatal)
        if warning and (meaning := nccl_warnings.meaning_of(warning)):
            self._read_warning(line, warning, meaning, warned_by)
        elif hints.rank_rules and (error := kinds.first_match(hints.rank_rules, line)):
            self._read_error(line, error[0], reporter)

    def _read_error(self, line: str, kind: Kind, reporter: Who) -> None:
        peer = _GLOO_PEER.search(line) if kind.peer_weight else None
        self.add(kind, reporter, line, peer[1] if peer else None)
        if kind is kinds.TIMEOUT and isinstance(reporter, int) and len(self.timed_out) < _MOST_ENTRIES:
            self.timed_out.add(reporter)

    def _read_warning(self, line: str, warning: str, meaning: str, reporter: Who) -> None:
        peer = nccl_warnings.peer_of(warning, meaning)
        self.add(kinds.of_nccl(meaning, peer is not None), reporter, line, peer)
        if "localGid" in warning and (gids := _GIDS.search(warning)):
            self.placement.place(gids[1], reporter)
            self.placement.guess(peer, gids[2])
        elif "EFA" in warning and (own := _OWN_EFA.search(warning)):
            self.placement.place(own[1], reporter)


@lru_cache(maxsize=4096)
def _hosts_in(hostlist: str) -> list[str]:
    try:
        return expand_hosts(hostlist.rstrip(".,"))
    except PreflightError:
        return []
