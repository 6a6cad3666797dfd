"""Find a job's logs, and stream the few lines of them that say something."""

from __future__ import annotations

import glob
import gzip
import os.path
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...module_utils._core.errors import PreflightError

_BLOCK_BYTES = 1024 * 1024
_LINE_BYTES = 4096  # on each side of a keyword
# Searching for these is many times faster than splitting gigabytes into lines.
_KEYWORDS = (
    b"NCCL WARN", b"Bootstrap", b"Init COMPLETE", b"rror", b"atchdog", b"out of memory", b"by peer", b"Timed out",
    b" host  ", b" rank  ", b" exitcode  ", b"DUE TO", b"off the bus", b"HW Exception", b"GPU Hang",
    b"emory access", b"device-side", b"Cuda failure", b"ncclInvalid",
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


def telling_lines(path: Path) -> Iterator[str]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            while block := stream.read(_BLOCK_BYTES):
                yield from _lines_of(block + stream.readline(_LINE_BYTES))
    except (OSError, EOFError, zlib.error) as error:
        raise PreflightError(f"cannot read {path}: {error}.") from None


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
