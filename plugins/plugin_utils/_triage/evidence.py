"""What a failed job's log lines say: which errors, who had them, and whom they name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Union

from ...module_utils._core.facts import Facts
from ...module_utils._core.nccl_log import harmful
from ...module_utils._core.report import Report

Who = Union[str, int, None]  # a host's name or address, a task of srun's, or a rank
_MOST_ENTRIES = 200_000  # of each table, which bounds the memory


@dataclass(frozen=True)
class Kind:
    meaning: str
    own_weight: int  # against the host that reports it
    peer_weight: int = 0  # against the peer that it names


TIMEOUT = Kind("a collective that timed out", 0)
_CRASH = Kind("a process that crashed or was killed", 6)
_KINDS = {
    r"uncorrectable (?:ECC|NVLink) error|fallen off the bus|HW Exception|GPU Hang": Kind("a GPU fault", 10),
    r"(?:CUDA|HIP) (?:error: )?out of memory": Kind("a GPU that ran out of memory, which is the program's doing", 0),
    r"illegal memory access|device-side assert|Memory access fault": Kind(
        "a bad memory access, often the program's", 1
    ),
    r"(?:CUDA|HIP) error|Cuda failure": Kind("a GPU error", 4),
    r"[Ww]atchdog caught collective operation timeout|Timed out waiting \d+ms": TIMEOUT,
    r"Connection (?:closed|reset) by peer|Read error \[": Kind("a peer that went away", 0, 2),
    r"ncclRemoteError": Kind("an error on another rank or on the network", 0),
    r"ncclSystemError|ncclInternalError|ncclUnhandledCudaError": Kind("an NCCL call that failed", 1),
    r"ncclInvalid(?:Usage|Argument)": Kind("a wrong use of NCCL, which is the program's doing", 0),
    r"DUE TO TIME LIMIT": Kind("the job's time limit", 0),
}
_PATTERNS = [(re.compile(pattern), kind) for pattern, kind in _KINDS.items()]
_NCCL_HOST = re.compile(r"(?<![\w.-])([\w.-]{1,253}):\d+:\d+ \[\d+\] ")
_INIT = re.compile(r"\brank (\d{1,7}) nranks (\d{1,7}) .*Init COMPLETE")
_BOOTSTRAP = re.compile(r"Bootstrap ?: Using [^:\s]+:([0-9a-fA-F:.]+)")
_GLOO_PEER = re.compile(r"\[([0-9a-fA-F]*[.:][0-9a-fA-F:.]+)\]:\d+")
_SRUN = re.compile(
    r"srun: error: (?:Node failure on (\S+)|([\w.-]+): tasks? [\d,-]+: (?:Killed|Segmentation|Bus error))"
)
_SUMMARY = re.compile(r"\s(host|rank|exitcode) {2,}: (\S+)")  # torchrun's, one field a line
_KILLED = ("-7", "-9", "-11")  # a watchdog aborts (-6), and torchrun ends the others (-15)


def _known_as(facts: Facts) -> list[str]:
    addresses = [address for item in facts["interfaces"] if item["name"] != "lo" for address in item["addresses"]]
    return [facts["hostname"], *addresses]


class Evidence:
    def __init__(self, report: Report | None) -> None:
        self.counts: Counter[str] = Counter()
        self.events: dict[tuple[Kind, Who, str | None], str] = {}  # by kind, reporter and peer, the first line
        self.hosts: dict[Who, str] = {}  # by rank and by address
        self.world_size = 0
        self.timed_out: set[int] = set()
        self._summary: dict[str, str] = {}
        for name, host in report.hosts.items() if report else ():
            self.hosts.update(dict.fromkeys(_known_as(host.record.facts) if host.record.facts else [name], name))

    def name_of(self, who: Who) -> str | None:
        found = self.hosts.get(who, who)
        return f"rank {found}" if isinstance(found, int) else found and self.hosts.get(found, found)

    def read(self, lines: Iterable[str]) -> None:
        for line in lines:
            named = _NCCL_HOST.search(line)
            if named and "NCCL INFO" in line:
                self._learn(named[1], line)
            elif field := _SUMMARY.search(line):
                self._read_summary(field[1], field[2], line)
            elif step := _SRUN.search(line):
                self._add(Kind("a node that failed", 10) if step[1] else _CRASH, step[1] or step[2], None, line)
            else:
                self._classify(line, named[1] if named else _writer_of(line))

    def _learn(self, host: str, line: str) -> None:
        if task := _task_of(line):
            self._place(task, host)
        if address := _BOOTSTRAP.search(line):
            self._place(address[1], host)
        elif (init := _INIT.search(line)) and int(init[2]) >= self.world_size:
            # Ranks count anew in each communicator; those of the largest are the job's.
            if int(init[2]) > self.world_size:
                self.hosts = {who: name for who, name in self.hosts.items() if not isinstance(who, int)}
            self.world_size = int(init[2])
            self._place(int(init[1]), host)

    def _place(self, who: Who, host: str) -> None:
        if len(self.hosts) < _MOST_ENTRIES:
            self.hosts.setdefault(who, host)

    def _read_summary(self, field: str, value: str, line: str) -> None:
        self._summary[field] = value
        if field == "rank" and value.isdecimal() and "host" in self._summary:
            self._place(int(value[:7]), self._summary["host"])
        elif field == "exitcode" and value in _KILLED:
            self._add(_CRASH, self._summary.get("host"), None, line)

    def _classify(self, line: str, reporter: Who) -> None:
        if warning := harmful(line):
            # Both ends of a dead link report it, but only the bad one is named by many.
            kind = Kind(warning["meaning"], 1, 3) if warning["peer"] else Kind(warning["meaning"], 8)
            self._add(kind, reporter, warning["peer"], line)
        elif found := next((kind for pattern, kind in _PATTERNS if pattern.search(line)), None):
            peer = _GLOO_PEER.search(line) if found.peer_weight else None
            self._add(found, reporter, peer[1] if peer else None, line)
            if found is TIMEOUT and isinstance(reporter, int) and len(self.timed_out) < _MOST_ENTRIES:
                self.timed_out.add(reporter)

    def _add(self, kind: Kind, reporter: Who, peer: str | None, line: str) -> None:
        self.counts[kind.meaning] += 1
        if len(self.events) < _MOST_ENTRIES:
            self.events.setdefault((kind, reporter, peer), line.strip()[-240:])


def _writer_of(line: str) -> Who:
    """Torch's prefix is the global rank. The other may be a rank in a sub-group."""
    for pattern in (r"\[rank(\d{1,7})\]", r"\bRank (\d{1,7})\]"):
        if found := re.search(pattern, line):
            return int(found[1])
    return _task_of(line)


def _task_of(line: str) -> str | None:
    """The label of `srun -l`. It is no rank, since a task may be a torchrun with many."""
    label = re.match(r"\s*(\d{1,7}): ", line)
    return f"task {label[1]}" if label else None
