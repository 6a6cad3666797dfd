"""The environment of the user's command."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ....module_utils._core.records import RenderedProfile


class Rank(NamedTuple):
    """One host's place in the job."""

    node_rank: int
    nodes: int
    ranks_per_host: int
    master_address: str
    master_port: int


def command_environment(inherited: Mapping[str, str], profile: RenderedProfile, rank: Rank) -> dict[str, str]:
    env = {name: value for name, value in inherited.items() if name not in profile.unset}
    for name, value in profile.env.items():
        if name in profile.prepend and inherited.get(name):
            env[name] = f"{value}:{inherited[name]}"
        else:
            env[name] = value
    place = {
        "MASTER_ADDR": rank.master_address,
        "MASTER_PORT": rank.master_port,
        "NNODES": rank.nodes,
        "NODE_RANK": rank.node_rank,
    }
    for name, setting in place.items():
        env[name] = env[f"PET_{name}"] = str(setting)
    # torchrun would start one process, whatever the host has.
    env.setdefault("PET_NPROC_PER_NODE", str(rank.ranks_per_host))
    # Output that waits in a buffer looks like a stall, and is lost in a crash.
    env.setdefault("PYTHONUNBUFFERED", "1")
    return env
