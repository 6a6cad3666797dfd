"""Where Slurm's topology puts each node."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.host_patterns import expand_hosts
from .commands import slurm

_LEAF = r"SwitchName=(\S+) Level=0"
_ABOVE_A_LEAF = r"SwitchName=(\S+) Level=1"
_BLOCK = r"BlockName=(\S+)"


@dataclass(frozen=True)
class Place:
    switch: str | None = None  # the leaf. A block is not one: it may hold several, or share them with other blocks.
    block: str | None = None


def places() -> dict[str, Place]:
    """By node. In a tree, a node's block is the switch above its leaf, unless all nodes are below that one."""
    shown = _show()
    leaves, above = _by_node(shown, _LEAF), _by_node(shown, _ABOVE_A_LEAF)
    if above.keys() == leaves.keys() and len(set(above.values())) == 1:
        above = {}
    block_of = {**above, **_by_node(shown, _BLOCK)}
    return {node: Place(leaves.get(node), block_of.get(node)) for node in (*leaves, *block_of)}


def blocks() -> dict[str, str]:
    """By node, under topology/block alone. Slurm refuses a small job whose nodes are in several of these."""
    return _by_node(_show(), _BLOCK)


def _show() -> str:
    try:
        return slurm("scontrol", "show", "topology")
    except PreflightError:  # Slurm knows no topology
        return ""


def _by_node(shown: str, kind: str) -> dict[str, str]:
    """A node below several switches gets the first by name."""
    names: dict[str, str] = {}
    for name, hostlist in sorted(re.findall(rf"^{kind} .*?\bNodes=([^\s(]\S*)", shown, re.MULTILINE)):
        for node in expand_hosts(hostlist):
            names.setdefault(node, name)
    return names
