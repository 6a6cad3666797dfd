"""The nodes that an inventory asks for, and their host variables."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ....module_utils._core.errors import PreflightError, nearest
from ....module_utils._core.host_patterns import expand_hosts
from ....module_utils._core.records import Json
from ....module_utils._core.text import natural
from . import commands
from .commands import Node
from .steps import Share, step_flags
from .topology import Place


def select(
    *, job_nodes: Collection[str], partitions: Sequence[str], reservation: str | None, nodes: str, exclude: str
) -> list[Node]:
    """Each choice that is given narrows the others."""
    if not (job_nodes or partitions or reservation or nodes):
        raise PreflightError("there is no Slurm allocation here. Set job, partition, reservation or nodes.")
    known = commands.nodes()
    chosen = set(_known("node", expand_hosts(nodes), known) or known)
    chosen -= set(_known("node", expand_hosts(exclude), known))
    if job_nodes:
        chosen &= set(job_nodes)
    if reservation:
        chosen &= set(commands.reservation_nodes(reservation))
    if _known("partition", partitions, {name for node in known.values() for name in node.partitions}):
        chosen = {name for name in chosen if set(known[name].partitions) & set(partitions)}
    if not chosen:
        raise PreflightError("no Slurm node fits all of job, partition, reservation, nodes and exclude.")
    return [known[name] for name in sorted(chosen, key=natural)]


def _known(noun: str, names: Sequence[str], valid: Collection[str]) -> Sequence[str]:
    for name in (name for name in names if name not in valid):
        raise PreflightError(f"Slurm has no {noun} '{name}'. {nearest(name, valid)}")
    return names


def host_variables(node: Node, place: Place, share: Share | None, *, srun: bool, test_drained: bool) -> Json:
    out = node.is_down or (node.is_drained and not test_drained)
    because = f" ({node.reason})" if node.reason else ""
    variables: Json = {
        "slurm_state": node.state,
        "slurm_reason": node.reason,
        "slurm_partitions": list(node.partitions),
        "slurm_features": list(node.features),
        "ansible_host": node.address,
        "ansible_connection": "gpufleet.preflight.srun" if srun else None,
        "preflight_switch": place.switch,
        "preflight_block": place.block,
        "preflight_unavailable": f"Slurm has it {node.state}{because}" if out else None,
    }
    if share:
        variables.update(slurm_job_id=share.job, slurm_step_flags=step_flags([share]))
    return {name: value for name, value in variables.items() if value is not None}
