"""Who wrote a line, by the prefixes that launchers and torch put before it."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PREFIX = re.compile(
    r"(?:"
    r" *\d{1,7}: "  # srun --label
    r"|\[[a-z_]+\d{1,6}\]:(?: (?=\[[a-z]))?"  # torch's rank, or torchrun's role and local rank
    r"|\[\d+,\d{1,6}\]<std(?:out|err)>: ?"  # Open MPI
    r"|\([^()]{0,200}pid=\d+[^()]{0,100}\) "  # Ray
    r"|\[pod/[^\]]+\] "  # kubectl logs --prefix
    r"|\[?\d{4}-\d\d-\d\d[T ][\d:.,+Z-]+\]? "  # a log collector's time
    r"|(?!python|rank|cuda|step|epoch|mlx)(?:[a-z][a-z.-]*\d[a-z\d.-]*|\d+(?:\.\d+){3})(?: \d+)?: "  # pdsh and PALS
    r")*"
)
_ONLY_TORCHS_RANK = re.compile(r"\[rank(\d{1,6})\]:(?:( )(?=[A-Z ])|(?=\[[EWIF]\d))")
_TASK = re.compile(r" *(\d{1,7}): ")
_HOST = re.compile(r"(?:^|\bip=)([a-z][a-z\d.-]*(?=(?: \d+)?: )|\d+(?:\.\d+){3})")
_RANK = re.compile(r"\[rank(\d{1,6})\]:")
_MPI_TAG = re.compile(r"\[\d+,(\d{1,6})\]<std")
# Torch follows the global rank with a space, or with the level of a C++ message. Torchrun's local rank has neither.
_AFTER_A_GLOBAL_RANK = re.compile(r" |\[?[EWIF](?:\d| )")
_RANK_OF_THE_DEFAULT_GROUP = re.compile(r"(?:\[|PG 0 |default_pg\) )Rank (\d{1,6})\]")
_HOST_IN_THE_TEXT = re.compile(r"\(pid=\d+, ip=([\d.]+)|(?<!\S)([\w.-]+) kernel: ")  # Ray's errors, and syslog
_AFTER_NCCLS_HOST = re.compile(r":\d+:\d+ \[\d+\] ")  # its process, thread and GPU
_HOST_AT_THE_END = re.compile(r"(?<![\w.-])\w[\w.-]{0,252}$")


class Written(NamedTuple):
    rank: int | None  # in the whole job
    place: str | None  # a host, an address, or a task of srun's, which may be a torchrun with many ranks
    stream: tuple[str | int | None, ...]  # the same for all lines of one process, as far as the prefixes tell
    text: str  # without the prefixes
    is_uncaught: bool  # torch puts the rank before each line of an exception that ends the process


def split_prefix(line: str) -> Written:
    if usual := _ONLY_TORCHS_RANK.match(line):  # the short way, for most lines of a flood
        number = int(usual[1])
        return Written(number, None, (None, None, number), line[usual.end() :], bool(usual[2]))
    if "\x1b" in line:
        line = _COLOUR.sub("", line)
    end = _PREFIX.match(line).end()  # type: ignore[union-attr]  # it also matches nothing
    place, mpi_rank, ranks = _labels_in(line[:end])
    text, is_uncaught = line[end:], False
    rank = mpi_rank
    if len(ranks) > 1 or (ranks and _AFTER_A_GLOBAL_RANK.match(text)):
        rank, is_uncaught = ranks[-1], text.startswith(" ")
        text = text.removeprefix(" ")
    elif rank is None:
        rank = _rank_in(text)
    if place is None and ("ip=" in text or " kernel: " in text) and (named := _HOST_IN_THE_TEXT.search(text)):
        place = named[1] or named[2]
    return Written(rank, place, (place, mpi_rank, *ranks), text, is_uncaught)


@lru_cache(maxsize=16384)
def _labels_in(prefix: str) -> tuple[str | None, int | None, tuple[int, ...]]:
    place = None
    if host := _HOST.search(prefix):
        place = host[1]
    elif task := _TASK.match(prefix):
        place = f"task {task[1]}"
    tag = _MPI_TAG.search(prefix)
    return place, int(tag[1]) if tag else None, tuple(map(int, _RANK.findall(prefix)))


def _rank_in(text: str) -> int | None:
    """After a progress bar, the prefix is inside the line. In a sub-group, torch's `Rank` is not the global one."""
    found = _RANK.search(text) if "[rank" in text else None
    if not found and "Rank " in text:
        found = _RANK_OF_THE_DEFAULT_GROUP.search(text)
    return int(found[1]) if found else None


def task_of(line: str) -> str | None:
    label = _TASK.match(line)
    return f"task {label[1]}" if label else None


def nccls_host(line: str) -> str | None:
    """From NCCL's prefix. To search for the name itself would try a pattern at every word of every line."""
    after = _AFTER_NCCLS_HOST.search(line)
    return _host_in(line[: after.start()].rpartition(" ")[2]) if after else None


@lru_cache(maxsize=16384)
def _host_in(word: str) -> str | None:
    host = _HOST_AT_THE_END.search(word)
    return host[0] if host else None
