"""The settings that reach NCCL through `ProcessGroupNCCL.Options`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import values as read
from .facts import Torch
from .spec import Spec

OPTIONS = {
    "cga_cluster_size": read.whole(0, 8),
    "min_ctas": read.whole(1, 256),
    "max_ctas": read.whole(1, 256),
    "net_name": read.text,
    "blocking": read.flag,
}
OVERRIDDEN_BY = {
    "cga_cluster_size": "NCCL_CGA_CLUSTER_SIZE",
    "min_ctas": "NCCL_MIN_CTAS",
    "max_ctas": "NCCL_MAX_CTAS",
    "net_name": "NCCL_NET",
    "blocking": "NCCL_COMM_BLOCKING",
}
_FIRST_NCCL = (2, 17)
_NO_MOST_CTAS = 256  # every release lowers it to its own limit, which is also its default


def options_for(spec: Spec, chosen: Mapping[str, Any]) -> dict[str, Any]:
    defaults = dict(spec.communicator)
    if "min_ctas" in chosen:  # NCCL takes an unset maximum for a very low one, and refuses the communicator
        defaults["max_ctas"] = _NO_MOST_CTAS
    return {name: int(value) if isinstance(value, bool) else value for name, value in {**defaults, **chosen}.items()}


def why_not_applied(torch: Torch) -> str | None:
    if torch["backend"] != "nccl":
        return "gloo has no such settings"
    if tuple(int(part) for part in (torch.get("nccl") or "0").split(".")[:2]) < _FIRST_NCCL:
        return f"they need NCCL 2.17, and torch loads {torch.get('nccl') or 'an unknown version'}"
    return None


def overrides(options: Mapping[str, Any], env: Mapping[str, str]) -> dict[str, str]:
    """By option, the different value that NCCL takes from its environment instead."""
    given = {name: env.get(OVERRIDDEN_BY[name]) for name in options}
    return {name: value for name, value in given.items() if value and value.lower() != str(options[name]).lower()}
