"""The one error that is meant for the user's eyes."""

from __future__ import annotations

import difflib
import os
import traceback
from collections.abc import Iterable


class PreflightError(Exception):
    """Its message names the cause, and is shown without a traceback."""


class ToolFailedError(PreflightError):
    """A vendor's tool has reported a failure. One that is missing, or that we cannot understand, has not."""

    def __init__(self, tool: str, words: str) -> None:
        super().__init__(f"{tool} failed: {words}")


def own_failure(error: Exception) -> str:
    """For an exception that we did not expect."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{os.path.basename(frame.filename)}, line {frame.lineno}"
    return f"Preflight itself failed in {where}, with {type(error).__name__}: {error}"


def did_you_mean(name: str, valid: Iterable[str], prefix: str = "") -> str:
    """A sentence that suggests the valid name closest to a wrong one. It is empty if none is close."""
    by_lower = {candidate.lower(): candidate for candidate in sorted(valid)}
    close = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.5)
    return f"Did you mean '{prefix}{by_lower[close[0]]}'?" if close else ""


def nearest(name: str, valid: Iterable[str], prefix: str = "") -> str:
    """A sentence that suggests a valid name, or else lists them all."""
    names = sorted(valid)
    if suggestion := did_you_mean(name, names, prefix):
        return suggestion
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
