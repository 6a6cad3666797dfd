"""Find a job's logs, and stream the few lines of them that say something."""

from __future__ import annotations

import glob
import gzip
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from io import BufferedIOBase
from pathlib import Path

from ...module_utils._core.errors import PreflightError

UNREADABLE = (OSError, EOFError, zlib.error)
_BLOCK_BYTES = 256 * 1024
_LINE_BYTES = 4096  # of a longer line, only so much on each side of a word is read
_OVERLAP_BYTES = 256  # where a long line is cut
_DIGITS = b"0123456789"
_LAST_ERROR = "Last error:"  # torch puts NCCL's words on the next line, whatever they are
AFTER_LAST_ERROR = "(after the last error)"  # stands among the words of that next line
_NO_WORDS: frozenset[str] = frozenset()

Line = tuple[str, frozenset[str]]  # its text, and the words that it holds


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


def telling_lines(
    path: Path, words: Collection[str], on_read: Callable[[int], None], wants_all: Callable[[], bool]
) -> Iterator[Line]:
    """The lines that hold any of the words, and each that follows torch's `Last error:`, and all while `wants_all`.

    `on_read` is told how far into the file, as it is stored, the reading has come.
    """
    wanted = {word.encode(): word for word in (*words, _LAST_ERROR)}
    follows_last_error = is_watching = False
    for block in _blocks(path, on_read):
        # Most lines differ only in their numbers. Without those, far less text is left to search.
        shapes = block.translate(None, _DIGITS).split(b"\n")
        words_by_shape = _words_by_line(set(shapes), wanted)
        if not words_by_shape and not follows_last_error and not is_watching:
            continue
        for line, shape in zip(block.split(b"\n"), shapes):
            held = words_by_shape.get(shape)
            if follows_last_error:
                held = frozenset([AFTER_LAST_ERROR, *(held or ())])
            if held and len(line) > _LINE_BYTES:
                yield from _telling_parts(line, held)
            elif held:
                yield line.decode(errors="replace"), held
            elif is_watching:
                yield line[-_LINE_BYTES:].decode(errors="replace"), _NO_WORDS
            else:
                continue
            follows_last_error = held is not None and _LAST_ERROR in held
            is_watching = wants_all()


def _blocks(path: Path, on_read: Callable[[int], None]) -> Iterator[bytes]:
    """Of whole lines, but for a line that is longer than a block. All that can be read comes before the error."""
    rest = b""
    try:
        with open_log(path) as stream:
            while block := stream.read1(_BLOCK_BYTES):
                on_read(os.lseek(stream.fileno(), 0, os.SEEK_CUR))
                whole, newline, rest = (rest + block).rpartition(b"\n")
                if newline:
                    yield whole
                elif len(rest) > _BLOCK_BYTES:
                    yield rest
                    rest = rest[-_OVERLAP_BYTES:]
    except UNREADABLE as error:
        yield rest
        raise PreflightError(f"cannot read all of {path}: {error}.") from None
    yield rest


def _words_by_line(lines: Collection[bytes], wanted: dict[bytes, str]) -> dict[bytes, frozenset[str]]:
    """One search of all lines for each word is many times faster than one of each line."""
    text = b"\n".join([*lines, b""])
    by_end: dict[int, list[str]] = defaultdict(list)
    absent_bytes = {byte for byte in range(128) if byte not in text}  # a single byte is found many times faster
    for encoded, word in wanted.items():
        if not absent_bytes.isdisjoint(encoded):
            continue
        at = text.find(encoded)
        while at >= 0:
            end = text.find(b"\n", at)
            by_end[end].append(word)
            at = text.find(encoded, end)
    return {text[text.rfind(b"\n", 0, end) + 1 : end]: frozenset(words) for end, words in by_end.items()}


def _telling_parts(line: bytes, held: frozenset[str]) -> Iterator[Line]:
    """Of a very long line, such as a progress bar that an error was printed into."""
    upcoming = {word: line.find(word.encode()) for word in held}
    end = 0
    while upcoming := {word: at for word, at in upcoming.items() if at >= 0}:
        first = min(upcoming.values())
        start = max(0, first - _LINE_BYTES, end - _OVERLAP_BYTES)
        end = first + _LINE_BYTES
        text = line[start:end].decode(errors="replace")
        yield text, frozenset(word for word in held if word in text)
        for word, at in upcoming.items():
            if at + len(word) <= end:
                upcoming[word] = line.find(word.encode(), end - len(word) + 1)
