"""Which host is behind each rank, task and address."""

from __future__ import annotations

import ipaddress
import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Union

from ...module_utils._core.rails import gid_address
from ...module_utils._core.report import HostReport, Report
from ...module_utils._core.text import counted
from .._controller.inputs.node_lists import NodeList

Who = Union[str, int, None]  # a host's name or address, a task of srun's, or a rank
UNNAMED = "the writer of "  # before a log's path, it stands for whoever wrote its lines without a prefix
_MOST_ENTRIES = 200_000
_USUAL_RANKS_PER_HOST = (1, 2, 4, 8, 16)
_MOST_STEPS = 6


class Placement:
    """What the logs say counts first. A list of the job's hosts places the other ranks, in blocks."""

    def __init__(self, report: Report | None, nodes: NodeList | None) -> None:
        self.world_size = 0
        self.assumed: str | None = None
        self.hosts: dict[str, None] = dict.fromkeys(nodes.hosts if nodes else ())  # all that are known by name
        self.job_hosts = frozenset(nodes.hosts if nodes else ())  # empty where they are not known for sure
        self._tasks: set[Who] = set()
        self._same: dict[Who, Who] = {}
        self._guesses: dict[Who, Who] = {}
        of_the_report = list(_lists_in(report)) if report else []
        self._lists = [nodes] if nodes else of_the_report
        for name, host in report.hosts.items() if report else ():
            self._same.update({alias: name for alias in _known_as(host) if alias != name})
            self.hosts[name] = None
        self._spares = self.hosts.keys() - {self._known_name(name) for name in self.job_hosts}
        self._gpus = of_the_report[0].ranks_per_host if of_the_report else None

    @property
    def likely_hosts(self) -> list[str]:
        """Of the job, as the user or a report gives them."""
        return self._lists[0].hosts if self._lists else []

    def place(self, who: Who, at: Who) -> None:
        if who != at and None not in (who, at) and len(self._same) < _MOST_ENTRIES:
            self._same.setdefault(who, at)

    def place_rank(self, rank: int, place: str) -> None:
        """By the launcher's label on one of its lines. A task with the rank's own number may be that rank alone."""
        if rank in self._same:
            return
        if place == f"task {rank}":
            self.guess(rank, place)
        else:
            self.place(rank, place)
        if place.startswith("task "):
            self._tasks.add(place)

    def writers_of(self, paths: Iterable[Path]) -> dict[Path, str]:
        """Logs may be named after the hosts that wrote them, as in h1.log or train-h1.err."""
        writers = {}
        for path in paths:
            words = re.split(r"[._]", path.name)
            endings = {word.split("-", cut)[-1] for word in words for cut in range(word.count("-") + 1)}
            if named := self.job_hosts & {path.stem, *endings}:
                writers[path] = max(named, key=len)
        if len(set(writers.values())) > 1:
            return writers
        # Slurm's %N names the one log of all hosts after the first.
        return {path: host for path, host in writers.items() if path.stem == host}

    def is_outside_the_job(self, who: Who) -> bool:
        """A spare is in the job's allocation, and in the run that tested it."""
        if not self.job_hosts or not isinstance(who, str) or who in self.job_hosts:
            return False
        return self.name_of(who) in self._spares

    def guess(self, who: Who, at: Who) -> None:
        """It counts only where nothing else is known of `who`."""
        if who is not None and len(self._guesses) < _MOST_ENTRIES:
            self._guesses.setdefault(who, at)

    def note_host(self, name: str) -> None:
        if len(self.hosts) < _MOST_ENTRIES and name not in self._same:
            self.hosts.setdefault(name)

    def place_in_a_communicator(self, rank: int, size: int, host: str) -> None:
        """Ranks count anew in each; those of the largest are the job's."""
        if size > self.world_size:
            self._same = {who: at for who, at in self._same.items() if not isinstance(who, int)}
            self.world_size = size
        if size == self.world_size:
            self.place(rank, host)

    def complete(self, least_size: int, ranks_per_host: int | None) -> None:
        """Once the logs are read. The job had at least so many ranks."""
        for nodes in self._lists:
            for count in self._counts(nodes, ranks_per_host):
                if self._fits(nodes.hosts, count, least_size):
                    self._place_in_blocks(nodes.hosts, count)
                    return

    def _counts(self, nodes: NodeList, chosen: int | None) -> Sequence[int]:
        if chosen:
            return [chosen]
        if self.world_size:
            return [self.world_size // len(nodes.hosts)]
        return [count for count in (nodes.ranks_per_host, self._gpus, *_USUAL_RANKS_PER_HOST) if count]

    def _fits(self, hosts: Sequence[str], count: int, least_size: int) -> bool:
        size = count * len(hosts)
        if size < max(1, least_size) or self.world_size not in (0, size):
            return False
        said = [rank for rank in self._same if isinstance(rank, int)]
        return all(rank < size and self.name_of(rank) == self.name_of(hosts[rank // count]) for rank in said)

    def _place_in_blocks(self, hosts: Sequence[str], count: int) -> None:
        self.world_size = count * len(hosts)
        if any(rank not in self._same for rank in range(self.world_size)):
            self.assumed = f"Ranks were placed in the order of {counted(len(hosts), 'host')}, {count} on each."
        for rank in range(self.world_size):
            self.place(rank, hosts[rank // count])

    def place_tasks(self, writers: Iterable[Who]) -> None:
        """srun starts a task for each host, or for each rank."""
        labels = {int(who[5:]) for who in map(str, (*writers, *self._tasks)) if who.startswith("task ")}
        for nodes in self._lists[:1]:
            one_a_host = max(labels, default=0) < len(nodes.hosts)
            for label in labels:
                self.place(f"task {label}", nodes.hosts[label] if one_a_host else label)

    def look_up_hosts(self) -> None:
        """For addresses that neither the logs nor a report explain."""
        for name in self.likely_hosts:
            with suppress(OSError, UnicodeError):
                self.place(socket.gethostbyname(name), name)

    def name_of(self, who: Who) -> str | None:
        address = who if is_address(who) else None
        for __ in range(_MOST_STEPS):
            at = self._same.get(who, self._guesses.get(who, who))
            if not self._is_nobody(at):
                who = at
        if self._is_nobody(who):
            return None
        if isinstance(who, int):
            return str(address) if address else f"rank {who}"
        if address and (is_address(who) or str(who).startswith("task ")):
            return str(address)
        if who is None or is_address(who):
            return who
        return self._known_name(who)

    def _is_nobody(self, who: Who) -> bool:
        return isinstance(who, str) and who.startswith(UNNAMED) and who not in self._guesses

    def _known_name(self, name: str) -> str:
        """gpu05-ib.example.net is gpu05."""
        short = name.partition(".")[0]
        for spelling in (name, short, short.rpartition("-")[0]):
            if spelling in self.hosts or spelling in self._same:
                return str(self._same.get(spelling, spelling))
        return name


def is_address(who: Who) -> bool:
    try:
        return isinstance(who, str) and bool(ipaddress.ip_address(who))
    except ValueError:
        return False


def _known_as(host: HostReport) -> Iterator[str]:
    if facts := host.record.facts:
        yield facts["hostname"]
        yield from (address for item in facts["interfaces"] if item["name"] != "lo" for address in item["addresses"])
        yield from (str(gid_address(entry["gid"])) for port in facts["rdma"] for entry in port["gids"])


def _lists_in(report: Report) -> Iterator[NodeList]:
    """A job runs on the report's node list, or else on all of its hosts."""
    good = [name for name, host in report.hosts.items() if host.verdict == "good"]
    for names in filter(None, (report.selected_hosts, good, list(report.hosts))):
        record = report.hosts[names[0]].record
        gpus = len(record.facts["gpus"]) if record.facts else None
        yield NodeList(names, record.settings.get("ranks_per_host") or gpus)
