"""The message that Kubernetes shows of a container that has ended."""

from __future__ import annotations

import os
from contextlib import suppress

_MOST_BYTES = 4096


def leave_last_words(text: str) -> None:
    """The kubelet makes the file. Anywhere else there is none, and none is made."""
    with suppress(OSError), open(os.open("/dev/termination-log", os.O_WRONLY | os.O_TRUNC), "wb") as stream:
        stream.write(text.encode(errors="replace")[:_MOST_BYTES])
