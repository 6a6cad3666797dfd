"""Why a worker ended without an answer, from its output."""

from __future__ import annotations

import re

from ....module_utils._core import nccl_errors

_FATAL = "Fatal Python error"
_ANNOUNCES_AN_END = re.compile(r"error|\bfault\b|fatal|abort|what\(\)", re.IGNORECASE)
_ONLY_WARNS = re.compile(r"warn", re.IGNORECASE)


def explain_end(output: str) -> tuple[str, str]:
    """A status and an error. A process that is killed says nothing, so its last line is seldom the cause."""
    if "Last error:" in output:  # torch's watchdog ends the process when NCCL reports a failed transfer
        return "error", nccl_errors.last_warning(output) or "NCCL failed, and gave no reason"
    before, fatal, after = output.partition(_FATAL)
    words = []
    last_line = before.strip().rpartition("\n")[2].strip()
    if _ANNOUNCES_AN_END.search(last_line) and not _ONLY_WARNS.search(last_line):
        words.append(last_line)
    if fatal:
        words.append(fatal + after.partition("\n")[0])
    return "crashed", " | ".join(words)[-nccl_errors.MOST_CHARACTERS :] or "it was killed"
