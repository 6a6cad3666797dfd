"""Find a job's logs, and stream the few lines of them that say something."""

from __future__ import annotations

import glob
import gzip
import os.path
import zlib
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from pathlib import Path

from ...module_utils._core.errors import PreflightError

UNREADABLE = (OSError, EOFError, zlib.error)
_BLOCK_BYTES = 1024 * 1024
_LINE_BYTES = 4096  # on each side of a keyword
# Searching for these is many times faster than splitting gigabytes into lines.
_KEYWORDS = (
    b"NCCL WARN", b"Bootstrap", b"Init COMPLETE", b"rror", b"atchdog", b"out of memory", b"by peer", b"Timed out",
    b" host  ", b" rank  ", b" exitcode  ", b"DUE TO", b"off the bus", b"HW Exception", b"GPU Hang",
    b"emory access", b"device-side", b"Cuda failure", b"ncclInvalid", b"ast enqueued", b"NET/", b"Init START",
    b"on node", b"RUNNING AT", b"died from", b"pdsh@", b"marked dead", b"communicator data", b"considered dead",
    b"launched", b"MISMATCH", b"reported", b"outlier", b"operation counts", b"onnect to", b"Call to",
)  # fmt: skip


def find_logs(patterns: Iterable[str]) -> list[Path]:
    files = []
    for pattern in map(os.path.expanduser, patterns):
        named = [Path(name) for name in ([pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern)))]
        found = [each for path in named for each in (sorted(path.rglob("*")) if path.is_dir() else [path])]
        if not any(path.is_file() for path in found):
            raise PreflightError(f"preflight_logs: there is no file at {pattern} on the controller.")
        files += [path.resolve() for path in found if path.is_file()]
    return list(dict.fromkeys(files))


def open_log(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def telling_lines(path: Path) -> Iterator[str]:
    """All that can be read comes before the error."""
    rest = b""
    try:
        with open_log(path) as stream:
            while block := stream.read1(_BLOCK_BYTES):
                whole, __, rest = (rest + block).rpartition(b"\n")
                if len(rest) > _LINE_BYTES:
                    whole, rest = whole + b"\n" + rest, rest[-_LINE_BYTES // 8 :]
                yield from _lines_of(whole)
    except UNREADABLE as error:
        yield from _lines_of(rest)
        raise PreflightError(f"cannot read all of {path}: {error}.") from None
    yield from _lines_of(rest)


def _lines_of(block: bytes) -> Iterator[str]:
    spans = set()
    for keyword in _KEYWORDS:
        at = block.find(keyword)
        while at >= 0:
            least = max(0, at - _LINE_BYTES)
            start, end = block.rfind(b"\n", least, at) + 1 or least, block.find(b"\n", at, at + _LINE_BYTES)
            spans.add((start, end if end >= 0 else at + _LINE_BYTES))
            at = block.find(keyword, max(end, at + _LINE_BYTES * (end < 0)))
    return (block[start:end].decode(errors="replace") for start, end in sorted(spans))
