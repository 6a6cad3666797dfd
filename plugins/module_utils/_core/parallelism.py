"""The user's parallel layout and gradient strategies, and whether they fit a set of ranks."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import values as read
from .errors import PreflightError, nearest
from .text import counted

# By axis name. Any other axis gets an all-reduce.
AXIS_COLLECTIVES = {"pp": "sendrecv", "ep": "alltoall", "fsdp": "allgather", "cp": "allgather", "sp": "reducescatter"}
STRATEGIES = ("ddp", "fused", "hierarchical", "communicators", "compression")
GRADSYNC_OPTIONS = {
    "strategies": read.list_of(read.choice(STRATEGIES)),
    "ranks": read.whole(1),
    "ranks_between": read.whole(1),
    "communicators": read.whole(1, 16),
    "bucket_mb": read.number,
    "density": read.ratio,
    "fuse": read.flag,
}
_DEFAULT_AXES = ("pp", "dp", "tp")
_AUTO = 0  # the axis that takes the ranks that are left


def read_mesh(value: Any) -> tuple[tuple[str, int], ...]:
    """Pairs, outermost axis first, because a mapping may lose its order on the way to a host."""
    axes = []
    for name, size in read.mapping(value).items():
        if not re.fullmatch(r"[A-Za-z]\w{0,15}", name):
            raise PreflightError(f"'{name}' is not a name for an axis, such as dp, pp or tp.")
        axes.append((name.lower(), _AUTO if read.text(size).lower() in ("auto", "-1") else read.whole(1)(size)))
    if len(axes) > 8 or len(dict(axes)) < len(axes):
        raise PreflightError("expected at most 8 axes, each named once.")
    if [size for __, size in axes].count(_AUTO) > 1:
        raise PreflightError("only one axis can be `auto`.")
    return tuple(axes)


def read_gradsync(value: Any) -> dict[str, Any]:
    options: dict[str, Any] = read.mapping_of(GRADSYNC_OPTIONS)(value)
    if options.get("fuse") and "compression" in options.get("strategies", ()):
        raise PreflightError(
            "compression cannot be combined with fuse: it picks the largest values of each layer, "
            "and a fused buffer has no layers."
        )
    return options


def axis_names(mesh: Sequence[Sequence[Any]], chosen: Sequence[str]) -> list[str]:
    """The chosen axes, each given by name or by its position from 0."""
    names = [name for name, __ in mesh] or list(_DEFAULT_AXES)
    for axis in chosen:
        if re.fullmatch(r"-?[0-9]+", axis) and not 0 <= int(axis) < len(names):
            raise PreflightError(f"axis {axis} is out of range: the mesh has {', '.join(names)}, numbered from 0.")
        if not axis.isdecimal() and axis.lower() not in names:
            raise PreflightError(f"the mesh has no axis '{axis}'. {nearest(axis, names)}")
    return [names[int(axis)] if axis.isdecimal() else axis.lower() for axis in chosen]


def _fitted(mesh: Sequence[Sequence[Any]], ranks: int) -> dict[str, int] | None:
    fixed = math.prod(size or 1 for __, size in mesh)
    sizes = {name: size or ranks // fixed for name, size in mesh}
    return sizes if mesh and math.prod(sizes.values()) == ranks else None


def mesh_for(mesh: Sequence[Sequence[Any]], ranks_by_host: Sequence[int]) -> dict[str, int]:
    """The user's layout. Once hosts have dropped out, one of its axes gives way, or else the default stands in."""
    ranks = sum(ranks_by_host)
    giving_way = sorted(range(len(mesh)), key=lambda index: mesh[index][0] not in ("dp", "fsdp"))[:1]
    loose = [(name, _AUTO if index in giving_way else size) for index, (name, size) in enumerate(mesh)]
    within = math.gcd(*ranks_by_host)
    stages = 2 if ranks // within >= 4 and ranks // within % 2 == 0 else 1
    default = dict(zip(_DEFAULT_AXES, (stages, ranks // within // stages, within)))
    return _fitted(mesh, ranks) or _fitted(loose, ranks) or default


def crosses_hosts(mesh: Mapping[str, int], axis: str, ranks_by_host: Sequence[int]) -> bool:
    span = math.prod(list(mesh.values())[list(mesh).index(axis) :])
    return mesh[axis] > 1 and any(ranks % span for ranks in ranks_by_host)


def strategies_for(options: Mapping[str, Any], ranks: int) -> list[str]:
    possible = [name for name in STRATEGIES if name != "compression" or (ranks > 1 and not options.get("fuse"))]
    return [name for name in options.get("strategies", STRATEGIES) if name in possible] or ["ddp"]


def mesh_misfits(mesh: Sequence[Sequence[Any]], ranks: int) -> Iterator[str]:
    if mesh and not _fitted(mesh, ranks):
        layout = " x ".join(f"{name}={size or 'auto'}" for name, size in mesh)
        needs = "a multiple of " * any(size == _AUTO for __, size in mesh)
        product = math.prod(size or 1 for __, size in mesh)
        yield f"preflight_mesh ({layout}) needs {needs}{counted(product, 'rank')}, but the group has {ranks}."


def gradsync_misfits(options: Mapping[str, Any], ranks: int) -> Iterator[str]:
    if options.get("ranks", ranks) != ranks:
        yield f"preflight_gradsync expects {counted(options['ranks'], 'rank')}, but the group's hosts have {ranks}."
    if ranks % options.get("ranks_between", 1):
        yield f"preflight_gradsync: ranks_between={options['ranks_between']} does not divide {counted(ranks, 'rank')}."
    if ranks == 1 and "compression" in options.get("strategies", ()):
        yield "preflight_gradsync: compression needs two ranks or more; one rank has nobody to send to."
