"""Split the ranks along each axis of the job's layout, and run that axis's collective in all its groups at once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from torch.distributed.device_mesh import init_device_mesh

from ....module_utils._core.parallelism import AXIS_COLLECTIVES, axis_names, mesh_for
from ....module_utils._core.records import Json
from . import allgather, allreduce, alltoall, reducescatter, transfer
from .harness import Collective, Rank

_COLLECTIVES: dict[str, Collective] = {
    "allreduce": allreduce.operation,
    "allgather": allgather.operation,
    "alltoall": alltoall.operation,
    "reducescatter": reducescatter.operation,
    "sendrecv": transfer.shift,
}


def measure(rank: Rank, sizes_bytes: Sequence[int]) -> list[Json]:
    layout = mesh_for(rank.options["mesh"], rank.ranks_by_host)
    rank.begin("groups")
    # DeviceMesh has every rank create every group, in one order and with sorted members.
    mesh = init_device_mesh(rank.device.type, tuple(layout.values()), mesh_dim_names=tuple(layout))
    chosen = [axis for axis in axis_names(rank.options["mesh"], rank.options["mesh_axes"]) if axis in layout]
    axes = chosen or [axis for axis, size in layout.items() if size > 1] or list(layout)[:1]
    shape = ",".join(f"{axis}={size}" for axis, size in layout.items())

    def along(axis: str, size_bytes: int) -> Json:
        name = AXIS_COLLECTIVES.get(axis, "allreduce")
        operation = _COLLECTIVES[name](rank.within(mesh.get_group(axis)), size_bytes)
        return {**rank.sample(operation), "variant": axis, "detail": f"{name} in {shape}"}

    probe = partial(allreduce.operation, rank)
    return rank.sweep(sizes_bytes, lambda size: [along(axis, size) for axis in axes], probe=probe)
