"""The words of the collection itself, which say nothing of any site."""

from __future__ import annotations

import ast
from functools import cache
from pathlib import Path

from ....module_utils._core.gpu_vendors.known import MASKS
from ..._diagnosis.inspection.nccl_names import KNOWN
from ..._profiles.catalogue import built_in, load_profile

_PLUGINS = Path(__file__).resolve().parents[3]
_WRITERS_OF_REPORTS = ("module_utils", "plugin_utils/_diagnosis", "plugin_utils/_payload", "plugin_utils/_profiles")
_IN_EARLIER_REPORTS = ("confirm", "recheck", "alone", "load", "control")  # purposes of measurements


@cache
def own_words() -> frozenset[str]:
    """Each field's name, state and id is written in our code, so those that come later need no list."""
    words = {*built_in(), *_IN_EARLIER_REPORTS}
    for folder in _WRITERS_OF_REPORTS:
        for path in (_PLUGINS / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    words.add(node.value)
                elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                    words.add(node.target.id)
                elif isinstance(node, ast.keyword) and node.arg:
                    words.add(node.arg)
    return frozenset(words)


@cache
def known_variables() -> frozenset[str]:
    """Those that NCCL reads, that our profiles set, or that our checks look at."""
    of_profiles = {name for profile in built_in() for name in load_profile(profile).settings}
    of_checks = {word for word in own_words() if word.startswith(("NCCL_", "RCCL_", "GLOO_"))}
    return KNOWN.union(MASKS, of_profiles, of_checks)
