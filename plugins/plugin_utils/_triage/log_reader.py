"""Read one log into the evidence."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from ...module_utils._core import nccl_warnings
from ...module_utils._core.errors import PreflightError
from ...module_utils._core.host_patterns import expand_hosts
from . import kinds
from .course import Course
from .evidence import Evidence
from .kinds import Kind, Role
from .lines import WORDS, Hints, hints_from, warning_in
from .logs import telling_lines
from .placement import UNNAMED, Who
from .ras import RasText
from .tracebacks import Raised, Tracebacks
from .writers import Written, nccls_host, split_prefix, task_of

_INIT = re.compile(r" rank (\d{1,6}) nranks (\d{1,6}) .{0,400}Init (?:START|COMPLETE)")
_BOOTSTRAP = re.compile(r"(?:Bootstrap ?: Using|OOB) (?:\[\d+\])?[^:\s]+:([0-9a-fA-F:.]+)")
_GIDS = re.compile(r"localGid (?:::ffff:)?([0-9a-f:.]+) remoteGids? ?(?:::ffff:)?([0-9a-f:.]+)")
_OWN_EFA = re.compile(r"My EFA addr: fi_addr_efa://\[([0-9a-f:]+)\]")
_GLOO_PEER = re.compile(r"\[([0-9a-fA-F]*[.:][0-9a-fA-F:.]+)\]:\d+")
_SUMMARY = re.compile(r"\s(host|rank|exitcode) {2,}: (-?\w[\w.-]*)")  # torchrun's, one field a line
_WORKER_FAILED = re.compile(r"(?:failed \(exitcode:|exits with return code =) (-?\d{1,3})\b")
_SRUNS_TASK = re.compile(r": task (\d{1,7}): ")


class LogReader:
    def __init__(self, path: Path, evidence: Evidence, only_writer: str | None) -> None:
        self._only_writer = only_writer  # the host, if the log is its alone
        self._path = path
        self._evidence = evidence
        self._placement = evidence.placement
        self._course = Course(evidence.events)
        self._tracebacks = Tracebacks()
        self._ras = RasText(evidence.add)
        self._summaries: dict[str | None, str] = {}  # by srun's task, the host that its summary is of
        self._unnamed = only_writer or f"{UNNAMED}{path}"  # writes what has no prefix
        self._last_to_fail: Who = self._unnamed  # torch prints NCCL's last error on a line without a prefix
        self._deaths: dict[Kind, set[str]] = {}

    def read(self, on_read: Callable[[int], None]) -> None:
        course = self._course
        for line, words in telling_lines(self._path, WORDS, on_read, course.wants_every_line):
            hints = hints_from(words)
            if hints.starts_a_traceback and not course.watch() and len(words) == 1:
                continue  # it only starts a traceback, and no more of those are followed
            is_info = "NCCL INFO" in line
            host = nccls_host(line) if is_info or hints.mark else None
            if host:
                host = self._only_writer or host
                if host not in self._placement.hosts:
                    self._placement.note_host(host)
            if host and is_info:
                self._learn(host, line, hints)
            else:
                self._read_event(line, hints, host)
        self._name_the_unnamed()

    def _read_event(self, line: str, hints: Hints, host: str | None) -> None:
        """The first reader that knows the line takes it. `host` is the one in NCCL's prefix."""
        if hints.summary and self._read_failed_worker(line):
            return
        if hints.launcher_rules and (launcher := kinds.first_match(hints.launcher_rules, line)):
            self._read_launcher(*launcher, line)
            return
        if hints.ras and self._ras.read(line):
            return
        if hints.our_verdict:
            self._course.forget_quotes(self._unnamed)
        elif host:
            self._read_nccl(line, hints, host)
        else:
            self._read_output(line, hints)

    def _learn(self, host: str, line: str, hints: Hints) -> None:
        if task := task_of(line):
            self._placement.place(task, host)
        if hints.reason:
            self._evidence.reasons.read_info(line, host)
        if not hints.start:
            return
        if address := _BOOTSTRAP.search(line):
            self._placement.place(address[1], host)
        elif init := _INIT.search(line):
            self._placement.place_in_a_communicator(int(init[1]), int(init[2]), host)

    def _read_failed_worker(self, line: str) -> bool:
        """Returns whether the line is a part of torchrun's or DeepSpeed's report on a worker."""
        task = task_of(line)
        if failed := _WORKER_FAILED.search(line):
            self._read_exit_code(int(failed[1]), self._only_writer or split_prefix(line).place or self._unnamed, line)
            return True
        field = _SUMMARY.search(line)
        if not field:
            return False
        name, value = field.groups()
        if name == "host":
            value = self._only_writer or value
            self._summaries[task] = value
            self._placement.note_host(value)
            self._placement.place(task, value)
        elif name == "rank" and value.isdecimal():
            self._placement.place(int(value[:6]), self._summaries.get(task))
        elif name == "exitcode" and value.removeprefix("-").isdecimal():
            self._read_exit_code(int(value[:4]), self._summaries.get(task, self._unnamed), line)
        return True

    def _read_exit_code(self, code: int, host: str, line: str) -> None:
        if kind := kinds.of_an_exit_code(code):
            self._evidence.counts[kind.meaning] += 1
            self._note_death(kind, host, line)

    def _read_launcher(self, kind: Kind, found: re.Match[str], line: str) -> None:
        self._evidence.counts[kind.meaning] += 1
        if not found.lastindex:
            is_of_the_writer = kind.role in (Role.PROGRAM, Role.EITHER)
            self._course.add((kind, self._writer_of(split_prefix(line)) if is_of_the_writer else None, None), line)
            return
        for host in _hosts_in(found[1]):
            if host in self._deaths.get(kind, ()):
                continue
            if self._placement.is_outside_the_job(host):
                continue
            self._placement.note_host(host)
            if task := _SRUNS_TASK.search(line):
                self._placement.place(f"task {task[1]}", host)
            self._note_death(kind, host, line)

    def _note_death(self, kind: Kind, host: str, line: str) -> None:
        self._course.add((kind, host, None), line)
        if host != self._unnamed and (kind, host, None) in self._evidence.events:
            self._deaths.setdefault(kind, set()).add(host)

    def _name_the_unnamed(self) -> None:
        """Errors without a prefix are those of the host that died first, if no other died in the same way."""
        first = next(iter(self._deaths.values()), set())
        if (kinds.CRASH, self._unnamed, None) in self._evidence.events:  # or one crash would count for two hosts
            first = self._deaths.get(kinds.CRASH, first)
        names = {self._placement.name_of(host) for host in first}
        if len(names) == 1 and kinds.NODE_FAILED not in self._deaths:
            self._placement.guess(self._unnamed, names.pop())

    def _read_output(self, line: str, hints: Hints) -> None:
        """A line of the program's, or of torch's."""
        written = split_prefix(line)
        writer: Who = written.rank
        if writer is None or written.place or self._only_writer:
            writer = self._writer_of(written)
        is_watched = self._course.lines_to_watch > 0
        may_be_python = is_watched or (hints.traceback and not hints.rank_rules)
        raised = self._tracebacks.read(written) if may_be_python else None
        if raised and raised.is_ignored:
            return
        if hints.nccl_error:
            self._last_to_fail = writer
        if hints.progress and written.rank is not None:
            self._evidence.progress.read(line, written.rank)
        if raised:
            self._read_exception(raised, written, hints, writer)
        elif hints.warning:
            self._read_nccl(line, hints, writer)
        elif hints.rank_rules:
            self._read_error(line, hints, writer, is_uncaught=written.is_uncaught)
        elif is_watched and not written.text.startswith("  ") and not hints.traceback:
            self._course.read_ordinary(line)

    def _writer_of(self, written: Written) -> Who:
        place = self._only_writer or written.place
        if written.place and "ray::" in written.text:  # the lines that follow it have no prefix
            self._placement.guess(self._unnamed, written.place)
        if written.rank is None:
            return place or self._unnamed
        if place:
            self._placement.place_rank(written.rank, place)
        return written.rank

    def _read_exception(self, raised: Raised, written: Written, hints: Hints, writer: Who) -> None:
        known = kinds.first_match(hints.rank_rules, written.text)
        kind = known[0] if known else kinds.of_an_exception(raised.exception)
        if kind:
            self._evidence.counts[kind.meaning] += 1
            key = kind, writer, _peer_in(written.text, kind)
            self._course.add(key, raised.exception, raised.traceback, is_uncaught=written.is_uncaught)

    def _read_nccl(self, line: str, hints: Hints, writer: Who) -> None:
        warning = warning_in(line, hints)
        warned_by = self._last_to_fail if writer == self._unnamed else writer
        if warning and "Got completion " not in warning:  # floods consist of those, and they give no reason
            self._evidence.reasons.read_warning(warning, warned_by, is_fatal=hints.fatal)
        if warning and (meaning := nccl_warnings.meaning_of(warning)):
            self._read_warning(line, warning, meaning, warned_by)
        elif hints.rank_rules:
            self._read_error(line, hints, writer)

    def _read_error(self, line: str, hints: Hints, writer: Who, *, is_uncaught: bool = False) -> None:
        if error := kinds.first_match(hints.rank_rules, line):
            kind = error[0]
            self._evidence.counts[kind.meaning] += 1
            self._course.add((kind, writer, _peer_in(line, kind)), line, is_uncaught=is_uncaught)

    def _read_warning(self, line: str, warning: str, meaning: str, writer: Who) -> None:
        peer = nccl_warnings.peer_of(warning, meaning)
        self._evidence.counts[meaning] += 1
        self._course.add((kinds.of_nccl(meaning, peer is not None), writer, peer), line)
        if "localGid" in warning and (gids := _GIDS.search(warning)):
            self._placement.place(gids[1], writer)
            self._placement.guess(peer, gids[2])
        elif "EFA" in warning and (own := _OWN_EFA.search(warning)):
            self._placement.place(own[1], writer)


def _peer_in(line: str, kind: Kind) -> str | None:
    peer = _GLOO_PEER.search(line) if kind.peer_weight else None
    return peer[1] if peer else None


@lru_cache(maxsize=4096)
def _hosts_in(hostlist: str) -> list[str]:
    try:
        return expand_hosts(hostlist.rstrip(".,"))
    except PreflightError:
        return []
