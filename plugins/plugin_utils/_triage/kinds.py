"""The errors that we know, and how much each says against a host."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ...module_utils._core import nccl_log
from ...module_utils._core.facts import NcclWarning


@dataclass(frozen=True)
class Kind:
    meaning: str
    own_weight: int  # against the host that reports it
    peer_weight: int = 0  # against the peer that it names


TIMEOUT = Kind("a collective that timed out", 0)
CRASH = Kind("a process that crashed or was killed", 6)
NO_ANSWER = Kind(nccl_log.NO_ANSWER, 2, 3)
_NODE_FAILED = Kind("a node that failed", 10)
_OUT_OF_MEMORY = Kind("a host that ran out of memory", 7)
_EXITED = Kind("a process that exited with an error", 1)  # as every rank does, once one has

_OF_RANKS = {
    r"uncorrectable (?:ECC|NVLink) error|fallen off the bus|HW Exception|GPU Hang": Kind("a GPU fault", 10),
    r"(?:CUDA|HIP|Cuda) (?:error: |failure .{0,12})?out of memory|OutOfMemoryError|Failed to CUDA [\w ]*alloc"
    r"|_ALLOC_FAILED": Kind("a GPU that ran out of memory, which is the program's doing", 0),
    r"illegal memory access|device-side assert|Memory access fault": Kind(
        "a bad memory access, often the program's", 1
    ),
    r"(?:CUDA|HIP) error|(?:Cuda|HIP) failure": Kind("a GPU error", 4),
    r"[Ww]atchdog caught collective operation timeout|Timed out waiting \d+ms": TIMEOUT,
    r"Connection (?:closed|reset) by peer|Read error \[": Kind("a peer that went away", 0, 2),
    r"ncclRemoteError": Kind("an error on another rank or on the network", 0),
    r"ncclSystemError|ncclInternalError|ncclUnhandledCudaError": Kind("an NCCL call that failed", 1),
    r"ncclInvalid(?:Usage|Argument)": Kind("a wrong use of NCCL, which is the program's doing", 0),
    r"DUE TO TIME LIMIT": Kind("the job's time limit", 0),
    r"\[rank\d+\]: (?!torch\.distributed)[\w.]*Error: (?!.*(?:NCCL|[Gg]loo|[Ss]tore|Broken pipe|onnection))": Kind(
        "an exception in the program", 5
    ),
}
_HOST = r"(\w[\w.\[\],-]*)"
_SRUN = rf"srun: error: {_HOST}: tasks? [\d,-]+: "
# The group is the host that the launcher names.
_OF_LAUNCHERS = {
    rf"srun: error: (?:Node failure on|Task launch for \S+ failed on node) {_HOST}": _NODE_FAILED,
    rf"{_SRUN}Out Of Memory": _OUT_OF_MEMORY,
    rf"slurmstepd-{_HOST}: error: Detected \d+ oom.kill": _OUT_OF_MEMORY,
    rf"{_SRUN}(?:Killed|Segmentation|Bus error|Illegal instr|Floating point|Exited with exit code 13[579])": CRASH,
    rf"{_SRUN}(?:Exited with|Aborted)": _EXITED,
    rf"process rank \d+ with PID \d+ on node {_HOST} exited on\s+signal (?:4|7|8|9|11)\b": CRASH,  # Open MPI
    rf"rank \d+ with PID \d+ on node {_HOST} exit": _EXITED,
    rf"Remote daemon: \S+ on node {_HOST}": _NODE_FAILED,
    rf"= +PID \d+ RUNNING AT {_HOST}": Kind("a process that ended badly", 2),  # MPICH
    rf"{_HOST}: rank \d+ died from signal (?:4|7|8|9|11)\b": CRASH,  # Cray's PALS
    rf"pdsh@\S+: {_HOST}: ssh exited with exit code 255": _NODE_FAILED,  # DeepSpeed
    rf"pdsh@\S+: {_HOST}: ssh exited with exit code (?:137|139|245|247)": CRASH,
    rf"address: {_HOST} .*marked dead": _NODE_FAILED,  # Ray
}
_RANK_PATTERNS = [(re.compile(pattern), kind) for pattern, kind in _OF_RANKS.items()]
_LAUNCHER_PATTERNS = [(re.compile(rf"(?<![\w.-]){pattern}"), kind) for pattern, kind in _OF_LAUNCHERS.items()]
_NOT_ITS_OWN = (nccl_log.NO_ANSWER, nccl_log.SOCKET_FAILED, nccl_log.FLUSHED)


def of_a_rank(line: str) -> Kind | None:
    return next((kind for pattern, kind in _RANK_PATTERNS if pattern.search(line)), None)


def of_a_launcher(line: str) -> tuple[Kind, str] | None:
    """With the list of hosts that it names."""
    for pattern, kind in _LAUNCHER_PATTERNS:
        if found := pattern.search(line):
            return kind, found[1].rstrip(".,")
    return None


def of_nccl(warning: NcclWarning) -> Kind:
    if warning["peer"] and warning["meaning"] == nccl_log.NO_ANSWER:
        return NO_ANSWER
    if warning["peer"]:
        return Kind(warning["meaning"], 1, 3)
    return Kind(warning["meaning"], 1 if warning["meaning"] in _NOT_ITS_OWN else 8)
