"""Hosts as an operator names them: a list with ranges, or a host file."""

from __future__ import annotations

import os.path
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from ....module_utils._core import values
from ....module_utils._core.errors import PreflightError
from ....module_utils._core.host_patterns import expand_hosts


class NodeList(NamedTuple):
    hosts: list[str]
    ranks_per_host: int | None = None


def read_nodes(given: Any) -> NodeList:
    text = ",".join(map(values.text, given)) if isinstance(given, (list, tuple)) else values.text(given)
    path = os.path.expanduser(text)
    try:
        if os.path.isfile(path) or "/" in text or text.endswith(".txt"):
            text = Path(path).read_text("utf-8-sig")
        return _parse(text)
    except (OSError, UnicodeError) as error:
        raise PreflightError(f"preflight_nodes: cannot read {text} as UTF-8 text: {error}.") from None
    except PreflightError as error:
        raise PreflightError(f"preflight_nodes: {error}") from None


def _parse(text: str) -> NodeList:
    """Open MPI and DeepSpeed write `h1 slots=8`, MPICH `h1:8`, and PBS a line for each rank."""
    slots: Counter[str] = Counter()
    for line in text.splitlines():
        entry = line.partition("#")[0].strip()
        count = re.search(r"(?:\sslots\s*=\s*|^[^:]+:)([0-9]{1,4})\b", entry)
        for name in expand_hosts(re.sub(r"\s+[\w-]+\s*=\s*\S+|(?<!:):[0-9]+$", "", entry)):
            slots[name] += int(count[1]) if count else 1
    if not slots:
        raise PreflightError("it names no host.")
    most = max(slots.values())
    return NodeList(list(slots), most if most > 1 or "slots" in text else None)
