"""What Slurm's own commands say of the cluster."""

from __future__ import annotations

import os
import re
import subprocess
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.host_patterns import expand_hosts
from ....module_utils._core.text import last_lines

_TIMEOUT_S = 60
# A user's defaults: SINFO_PARTITION would filter an answer, and SALLOC_GPUS_PER_NODE would clash with our --gres.
_USERS_DEFAULTS = ("SINFO_", "SQUEUE_", "SCANCEL_", "SALLOC_GPUS")


@dataclass(frozen=True)
class Node:
    name: str
    address: str
    state: str  # as sinfo spells it; a star marks one that does not answer
    partitions: tuple[str, ...]
    features: tuple[str, ...]
    reason: str
    reason_time_s: int | None
    hostname: str = ""  # NodeHostname, which need not be its name
    gpus: int = 0  # as GRES

    @property
    def is_drained(self) -> bool:
        return self.state.startswith(("drain", "fail"))

    @property
    def is_down(self) -> bool:
        """Or rebooting, switched off to save power, or otherwise not there to answer."""
        return (
            self.state.startswith(("down", "inval", "unknown", "future", "power", "reboot"))
            or self.state[-1] in "*~#%^"
        )


def slurm(*command: str) -> str:
    env = {name: value for name, value in os.environ.items() if not name.startswith(_USERS_DEFAULTS)}
    try:
        done = subprocess.run(
            command,
            env={**env, "SLURM_TIME_FORMAT": "%s"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT_S,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PreflightError(f"cannot run Slurm's {command[0]}: {error}.") from None
    if done.returncode:
        raise PreflightError(f"{' '.join(command[:4])} failed: {last_lines(done.stdout + done.stderr, 2)}")
    return done.stdout


def count_gres(listed: str) -> dict[str, int]:
    """By name, from a list such as `gpu:a100:4(S:0),gpu:v100:2,nic:1`."""
    counts: Counter[str] = Counter()
    for item in re.sub(r"\(.*?\)", "", listed).split(","):
        name, *details = item.split(":")
        if details and details[-1].isdecimal():
            counts[name] += int(details[-1])
        elif name:
            counts[name] += 1
    return dict(counts)


def nodes() -> dict[str, Node]:
    found: dict[str, Node] = {}
    for line in slurm("sinfo", "--all", "--Node", "--noheader", "--format=%N|%n|%o|%T|%R|%f|%G|%H|%E").splitlines():
        if line.count("|") < 8:  # a reason's second line
            continue
        name, hostname, address, state, partition, features, gres, time, reason = line.split("|", 8)
        node = found.get(name) or Node(
            name,
            address,
            state,
            partitions=(),
            features=() if features == "(null)" else tuple(features.split(",")),
            reason="" if reason == "none" else reason,
            reason_time_s=int(time) if time.isdecimal() else None,
            hostname=hostname,
            gpus=count_gres(gres).get("gpu", 0),
        )
        found[name] = replace(node, partitions=(*node.partitions, partition))
    return found


def address_of(node: str) -> str:
    """Its NodeAddr, since a NodeName need not resolve. Where Slurm cannot be asked, as in a container, its name."""
    with suppress(PreflightError):
        if found := slurm("sinfo", "--all", "--Node", "--noheader", f"--nodes={node}", "--format=%o").split():
            return found[0]
    return node


def nodes_of_any_job(job: str) -> list[str]:
    """Running or ended. The controller forgets a job minutes after its end, and not every site keeps accounts."""
    for command in (
        ("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%N"),
        ("sacct", "--noheader", "--allocations", "--parsable2", f"--jobs={job}", "--format=NodeList"),
    ):
        with suppress(PreflightError):
            listed = [
                line.strip() for line in slurm(*command).splitlines() if line.strip() not in ("", "None assigned")
            ]
            if listed:
                return expand_hosts(listed[-1])
    raise PreflightError(f"neither squeue nor sacct knows the nodes of job {job}. Name them in preflight_nodes.")


def reservation_nodes(name: str) -> list[str]:
    listed = re.search(r"\bNodes=(\S+)", slurm("scontrol", "show", "reservation", "--", name))
    if not listed or listed[1] == "(null)":
        raise PreflightError(f"Slurm has no reservation '{name}' with nodes.")
    return expand_hosts(listed[1])


def nodes_in_maintenance() -> set[str]:
    """Those of the reservations with the flag MAINT that have begun. A node's state shows that only seconds later."""
    found: set[str] = set()
    for line in slurm("scontrol", "--oneliner", "show", "reservation").splitlines():
        about = dict(re.findall(r"(\w+)=(\S*)", line))
        is_for_maintenance = "MAINT" in about.get("Flags", "").split(",")
        if is_for_maintenance and about.get("State") == "ACTIVE" and about["Nodes"] != "(null)":
            found.update(expand_hosts(about["Nodes"]))
    return found
