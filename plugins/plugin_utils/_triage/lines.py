"""What one line of a log is worth being searched for, and which part of it is NCCL's."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from ...module_utils._core import nccl_warnings
from . import kinds, progress, ras, reasons, tracebacks
from .logs import AFTER_LAST_ERROR
from .writers import split_prefix

_NCCLS_WORDS = re.compile(r"NET/\w+ ?:|NET/OFI |Net ?:|socket[A-Z]\w+:|Call to (?:ibv_|recv|send)|Connect to ")

_OF_A_START = {"Bootstrap", "OOB ", "Init START", "Init COMPLETE"}
_OF_A_SUMMARY = {"host  ", "rank  ", "exitcode", "with return code"}
_OUR_VERDICT = "Preflight PASSED"
_MARKS = {nccl_warnings.WARN, nccl_warnings.FATAL}
_OF_NCCLS_WORDS = {"NET/", "Net :", "Net:", "socket", "Call to ", "Connect to "}
_NCCL_ERROR = "NCCL error"
# Only lines that hold one of these are read. None may have a digit in it.
WORDS = kinds.WORDS.union(
    progress.WORDS, ras.WORDS, reasons.WORDS, tracebacks.WORDS,
    _OF_A_START, _OF_A_SUMMARY, _MARKS, _OF_NCCLS_WORDS, [_NCCL_ERROR, _OUR_VERDICT],
)  # fmt: skip


class Hints(NamedTuple):
    """What a line may be, by its words alone. A log has millions of lines, so no other pattern is tried on it."""

    start: bool
    summary: bool
    our_verdict: bool
    ras: bool
    progress: bool
    nccl_error: bool
    reason: bool
    last_error: bool
    mark: bool
    fatal: bool
    nccls_words: bool
    traceback: bool
    starts_a_traceback: bool
    warning: bool  # it may hold words of NCCL's
    launcher_rules: list[kinds.Rule]
    rank_rules: list[kinds.Rule]


@lru_cache(maxsize=4096)
def hints_from(words: frozenset[str]) -> Hints:
    return Hints(
        start=bool(words & _OF_A_START),
        summary=bool(words & _OF_A_SUMMARY),
        our_verdict=_OUR_VERDICT in words,
        ras=bool(words & ras.WORDS),
        progress=bool(words & progress.WORDS),
        nccl_error=_NCCL_ERROR in words,
        reason=bool(words & reasons.WORDS),
        last_error=AFTER_LAST_ERROR in words,
        mark=bool(words & _MARKS),
        fatal=nccl_warnings.FATAL in words,
        nccls_words=bool(words & _OF_NCCLS_WORDS),
        starts_a_traceback=bool(words & tracebacks.OF_A_START),
        traceback=bool(words & tracebacks.WORDS),
        warning=bool(words & {AFTER_LAST_ERROR, *_MARKS, *_OF_NCCLS_WORDS}),
        launcher_rules=[rule for rule in kinds.OF_LAUNCHERS if words.intersection(rule.words)],
        rank_rules=[rule for rule in kinds.OF_RANKS if words.intersection(rule.words)],
    )


def warning_in(line: str, hints: Hints) -> str:
    """Without NCCL_DEBUG, NCCL's words appear only in torch's error, with no mark."""
    if hints.mark:
        return nccl_warnings.text_of(line)
    if hints.nccls_words and (start := _NCCLS_WORDS.search(line)):
        return line[start.start() :].strip()
    if hints.last_error:
        return split_prefix(line).text.strip()
    return ""
