"""The one error that is meant for the user's eyes."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class PreflightError(Exception):
    """Its message names the cause, and is shown without a traceback."""


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that suggests the valid name closest to a wrong one."""
    names = sorted(valid)
    by_lower = {candidate.lower(): candidate for candidate in names}
    close = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.5)
    if close:
        return f"Did you mean '{by_lower[close[0]]}'?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
