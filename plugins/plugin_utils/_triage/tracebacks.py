"""Python's tracebacks, from lines in which many processes write at once."""

from __future__ import annotations

import re
from typing import NamedTuple

from .writers import Written

OF_A_START = frozenset({"Traceback (most", "Exception i"})
WORDS = OF_A_START | {"Error: ", "Exception: ", "ray::"}
_HEADER = "Traceback (most recent call last):"
_IN_TORCHRUNS_SUMMARY = f"  traceback : {_HEADER}"
_ENDS_NO_PROCESS = ("Exception ignored", "Exception in thread", "--- Logging error")
_USUAL_CLASS = re.compile(r"(?:\w+\.)*(?:[A-Z]\w*)?(?:Error|Exception)(?:\(\w+\))?: ")
_ANY_CLASS = re.compile(r"(?:\w+\.)*[A-Z_]\w*[a-z]\w*(?:: |$)")
_MOST_LINES = 60
_MOST_CHARACTERS = 400


class Raised(NamedTuple):
    exception: str  # its class and message
    traceback: str
    is_ignored: bool  # Python itself says that the process goes on


class Tracebacks:
    """Of one log."""

    def __init__(self) -> None:
        self._open: dict[object, list[str]] = {}  # by stream
        self._ignored: set[object] = set()
        self._indented: set[object] = set()

    def read(self, written: Written) -> Raised | None:
        """Returns the exception, if this line names one."""
        text, stream = written.text.rstrip()[-10 * _MOST_CHARACTERS :], written.stream
        lines = self._open.get(stream)
        if text.startswith(_IN_TORCHRUNS_SUMMARY):
            self._indented.add(stream)
        elif lines and stream in self._indented:
            text = text.removeprefix("  ")
        if text.startswith(_ENDS_NO_PROCESS):
            self._ignored.add(stream)
        elif text.endswith(_HEADER):
            self._open[stream] = [_HEADER]
        elif lines and text.startswith(" "):
            lines.append(text[:_MOST_CHARACTERS])
            del lines[1 : -(_MOST_LINES - 2)]
        elif _USUAL_CLASS.match(text) or (lines and _ends_a_traceback(lines, text)):
            exception, is_ignored = text[:_MOST_CHARACTERS], stream in self._ignored
            self._ignored.discard(stream)
            self._indented.discard(stream)
            return Raised(exception, "\n".join([*self._open.pop(stream, ()), exception]), is_ignored)
        return None


def _ends_a_traceback(lines: list[str], text: str) -> bool:
    """Other output may come between its lines, so a class of any name counts only after a frame."""
    return lines[-1].startswith("  ") and bool(_ANY_CLASS.match(text)) and not text.startswith(("Epoch", "Warning"))
