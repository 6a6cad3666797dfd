"""What Slurm's own commands say of the cluster. Hostlists are left to scontrol."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.host_patterns import expand_hosts
from ....module_utils._core.text import last_lines

_TIMEOUT_S = 60


@dataclass(frozen=True)
class Node:
    name: str
    address: str
    state: str  # as sinfo spells it; a star marks one that does not answer
    partitions: tuple[str, ...]
    features: tuple[str, ...]
    reason: str
    reason_time_s: int | None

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
    # A user's defaults, such as SINFO_PARTITION, would filter the answer.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SINFO_", "SQUEUE_", "SCANCEL_"))}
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
    if done.returncode or "Invalid hostlist" in done.stderr:
        raise PreflightError(f"{' '.join(command[:4])} failed: {last_lines(done.stdout + done.stderr, 2)}")
    return done.stdout


def expand(hostlist: str) -> list[str]:
    return slurm("scontrol", "show", "hostnames", "--", hostlist).split() if hostlist else []


def nodes() -> dict[str, Node]:
    found: dict[str, Node] = {}
    for line in slurm("sinfo", "--all", "--Node", "--noheader", "--format=%N|%o|%T|%R|%f|%H|%E").splitlines():
        if line.count("|") < 6:  # a reason's second line
            continue
        name, address, state, partition, features, time, reason = line.split("|", 6)
        node = found.get(name) or Node(
            name,
            address,
            state,
            partitions=(),
            features=() if features == "(null)" else tuple(features.split(",")),
            reason="" if reason == "none" else reason,
            reason_time_s=int(time) if time.isdecimal() else None,
        )
        found[name] = replace(node, partitions=(*node.partitions, partition))
    return found


def job_nodes(job: str) -> list[str]:
    listed = slurm("squeue", "--noheader", "--states=RUNNING", f"--jobs={job}", "--format=%N").split()
    if not listed:
        raise PreflightError(f"Slurm job {job} is not running.")
    return expand(",".join(listed))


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
    return expand(listed[1])


def leaf_switches() -> dict[str, str]:
    """By node. Empty where Slurm knows no topology."""
    try:
        topology = slurm("scontrol", "show", "topology")
    except PreflightError:
        return {}
    leaves = re.findall(r"^(?:SwitchName=(\S+) Level=0|BlockName=(\S+)) .*?\bNodes=(\S+)", topology, re.MULTILINE)
    return {node: switch or block for switch, block, listed in reversed(leaves) for node in expand(listed)}
