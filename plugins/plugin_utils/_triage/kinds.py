"""The errors that we know: whose fault each is, and how much it says against a host."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from ...module_utils._core import nccl_warnings, xids


class Role(IntEnum):
    """The part that an error has in a failure."""

    HOST = 1  # no program can cause it
    NETWORK = 2  # a fault of either end, unless the peer's process had ended
    PROGRAM = 3
    EITHER = 4  # on one host it may be the host's; on several it is the program's
    UNCLEAR = 5  # a cause that does not say whose fault it is
    EXIT = 6  # every process ends, once one has
    VICTIM = 7  # it follows from a failure elsewhere
    ENDED = 8  # the job was ended from outside


CAUSES = (Role.HOST, Role.NETWORK, Role.EITHER, Role.UNCLEAR)  # those that may lie on a host


class Kind(NamedTuple):
    meaning: str
    role: Role
    own_weight: int = 0  # against the host that reports it
    peer_weight: int = 0  # against the peer that it names
    survivable: bool = False  # a job may log it and go on


class Rule(NamedTuple):
    words: tuple[str, ...]  # the pattern is tried only on lines that hold one of these; they have no digits
    pattern: re.Pattern[str]
    kind: Kind


def _of_a_rank(kind: Kind, *words: str, pattern: str = "") -> Rule:
    """Without a pattern, any of the words is enough."""
    return Rule(words, re.compile(pattern), kind)


def _of_a_launcher(kind: Kind, word: str, pattern: str) -> Rule:
    """The pattern's group, if it has one, is the list of hosts that the launcher names."""
    return Rule((word,), re.compile(pattern), kind)


def _of_xids(kind: Kind, codes: frozenset[int]) -> Rule:
    return _of_a_rank(kind, "NVRM: Xid", pattern=rf"NVRM: Xid \([^)]*\): (?:{'|'.join(map(str, sorted(codes)))}),")


NODE_FAILED = Kind("a node that failed", Role.HOST, 10)
_GPU_FAULT = Kind("a GPU fault", Role.HOST, 10)
NO_ANSWER = Kind(nccl_warnings.NO_ANSWER, Role.NETWORK, 2, 3)
EXCEPTION = Kind("an exception in the program", Role.PROGRAM, survivable=True)
MISMATCH = Kind("ranks that called different collectives", Role.PROGRAM)
_GPU_OUT_OF_MEMORY = Kind("a GPU that ran out of memory, which is the program's doing", Role.PROGRAM, survivable=True)
_WRONG_USE = Kind("a wrong use of NCCL, which is the program's doing", Role.PROGRAM)
_ASSERTION = Kind("an assertion that failed in a GPU kernel", Role.PROGRAM)
_BAD_COMMAND = Kind("a wrong command or argument", Role.PROGRAM, survivable=True)
_OUT_OF_MEMORY = Kind("a host that ran out of memory", Role.EITHER, 7)
_BAD_ACCESS = Kind("a bad memory access, often the program's", Role.EITHER, 4)
_NO_SUCH_GPU = Kind("a GPU number that the host does not have", Role.EITHER, 4)
_NO_COMMAND = Kind("a command that was not found", Role.EITHER, 4)
CRASH = Kind("a process that crashed", Role.EITHER, 6)
KILLED = Kind("a process that was killed", Role.UNCLEAR, 6)
_UNKILLABLE = Kind("a process that Slurm could not end", Role.UNCLEAR, 5)
_GPU_ERROR = Kind("a GPU error", Role.UNCLEAR, 4)
_NO_GPU = Kind("a GPU that could not be opened", Role.UNCLEAR, 6, survivable=True)
_STORAGE = Kind("a disk or file system that failed", Role.UNCLEAR, 4, survivable=True)
ABORTED = Kind("a process that aborted", Role.EXIT, 3)
EXITED = Kind("a process that exited with an error", Role.EXIT, 1)
TIMEOUT = Kind("a collective that timed out", Role.VICTIM)
_PEER_GONE = Kind("a peer that went away", Role.VICTIM, 0, 2, survivable=True)
_NO_CONNECTION = Kind("a connection or a wait that failed", Role.VICTIM, survivable=True)
TIME_LIMIT = Kind("the job's time limit", Role.ENDED)
PREEMPTED = Kind("the job's pre-emption", Role.ENDED)
CANCELLED = Kind("a job or step that was cancelled", Role.ENDED)
TOLD_TO_END = Kind("a process that was told to end", Role.ENDED)

_FATAL_SIGNALS = ("Segmentation fault", "Bus error", "Illegal instruction", "Floating point exc", "Floating-point exc")
# What stands before a signal's name where Python's faulthandler, UCX or a shell reports it.
_DIED_OF = r"(?:Fatal Python error: |Caught signal \d+ \(|: line \d+: +\d+ |^(?:\d+: )?)"

# In each table, the first that matches counts.
OF_RANKS = (
    _of_a_rank(
        _GPU_FAULT,
        "uncorrectable ECC error",
        "uncorrectable NVLink error",
        "fallen off the bus",
        "GPU is lost",
        "HW Exception",
        "GPU Hang",
    ),
    _of_xids(_GPU_FAULT, xids.NEED_A_REBOOT | xids.NEED_A_RESET | {xids.CONTAINED_ECC_ERROR}),
    _of_a_rank(_OUT_OF_MEMORY, "OutOfMemoryError", pattern="running low on memory"),  # Ray's
    _of_a_rank(_GPU_OUT_OF_MEMORY, "OutOfMemoryError", "_ALLOC_FAILED"),
    _of_a_rank(
        _GPU_OUT_OF_MEMORY,
        "out of memory",
        pattern=r"(?:CUDA|HIP|Cuda) (?:error: |failure .{0,12})?out of memory",
    ),
    _of_a_rank(_GPU_OUT_OF_MEMORY, "Failed to CUDA ", pattern=r"Failed to CUDA [\w ]{0,80}alloc"),
    # After every CUDA error, torch advises to "enable device-side assertions".
    _of_a_rank(_ASSERTION, "device-side assert triggered"),
    _of_a_rank(_BAD_ACCESS, "illegal memory access", "Memory access fault", "misaligned address"),
    _of_a_rank(_NO_SUCH_GPU, "invalid device ordinal"),
    _of_a_rank(
        EXCEPTION,
        "CUDA error",
        "HIP error",
        pattern=r" error: (?:invalid (?:argument|configuration|device function)|no kernel image|too many resources"
        r"|operation (?:not permitted|failed due to a previous error during capture)|CUBLAS_STATUS_(?:INVALID|NOT_S))",
    ),
    _of_a_rank(_GPU_ERROR, "CUDA error:", "HIP error:", "Cuda failure", "HIP failure"),
    _of_a_rank(
        MISMATCH,
        "ismatch",
        "Message truncated",
        "op.preamble.length",
        pattern=r"ismatch(?:ed| between) collective|collective mismatch|Message truncated|op\.preamble",
    ),
    _of_a_rank(TIMEOUT, "atchdog caught collective operation timeout", "to pass monitoredBarrier"),
    _of_a_rank(TIMEOUT, "Timed out waiting ", pattern=r"Timed out waiting \d+ms"),
    _of_a_rank(_PEER_GONE, "Connection closed by peer", "Connection reset by peer", "Read error ["),
    _of_a_rank(Kind("an error on another rank or on the network", Role.VICTIM), "ncclRemoteError"),
    _of_a_rank(
        Kind("an NCCL call that failed", Role.VICTIM), "ncclSystemError", "ncclInternalError", "ncclUnhandledCudaError"
    ),
    _of_a_rank(_WRONG_USE, "Duplicate GPU detected", "ncclInvalidUsage", "ncclInvalidArgument"),
    _of_a_rank(CRASH, *_FATAL_SIGNALS, pattern=rf"{_DIED_OF}(?:{'|'.join(_FATAL_SIGNALS)})"),
    _of_a_rank(ABORTED, "Fatal Python error: Aborted"),
)

_HOST = r"(\w[\w.\[\],-]{0,4000})"
_ERROR = ": error: "  # of every Slurm command, and of argparse
_SRUN = rf"srun{_ERROR}{_HOST}: tasks? [\d,-]+: "
_CANCELLED = " CANCELLED AT "
_MPIRUN = rf"rank \d+ with PID \d+ on node {_HOST} exit"
_PALS = rf"(?<![\w.-]){_HOST}: rank \d+ died from signal "
_PDSH = rf"pdsh@\S+: {_HOST}: ssh exited with exit code "  # DeepSpeed's
OF_LAUNCHERS = (
    _of_a_launcher(EXITED, _ERROR, rf"{_SRUN}Exited with exit code (?!127|13[024-79]|143)"),
    _of_a_launcher(_NO_COMMAND, _ERROR, rf"{_SRUN}Exited with exit code 127"),
    _of_a_launcher(NODE_FAILED, _ERROR, rf"{_ERROR}(?:Node failure on|Task launch for \S+ failed on node) {_HOST}"),
    _of_a_launcher(_OUT_OF_MEMORY, _ERROR, rf"{_SRUN}Out Of Memory"),
    _of_a_launcher(_OUT_OF_MEMORY, "error: Detected ", rf"(?:slurmstepd-{_HOST}: )?error: Detected \d+ oom.kill"),
    _of_a_launcher(KILLED, _ERROR, rf"{_SRUN}(?:Killed|Exited with exit code 137)"),
    _of_a_launcher(ABORTED, _ERROR, rf"{_SRUN}(?:Aborted|Exited with exit code 134)"),
    _of_a_launcher(
        CRASH, _ERROR, rf"{_SRUN}(?:Segmentation|Bus error|Illegal instr|Floating point|Exited with exit code 13[2569])"
    ),
    _of_a_launcher(_UNKILLABLE, "STEPD TERMINATED", rf"STEPD TERMINATED ON {_HOST} AT"),
    # The node in these lines is the one that writes them, and never the one that failed.
    _of_a_launcher(NODE_FAILED, _CANCELLED, r"DUE TO NODE FAIL"),
    _of_a_launcher(TIME_LIMIT, _CANCELLED, r"DUE TO TIME LIMIT"),
    _of_a_launcher(PREEMPTED, _CANCELLED, r"DUE TO (?:PREEMPTION|JOB REQUEUE)"),
    _of_a_launcher(CANCELLED, _CANCELLED, r"\*\*\* (?:JOB|STEP) "),
    _of_a_launcher(CANCELLED, "srun: ", r"srun: (?:Terminating (?:StepId|job step)|Job step aborted|forcing job term)"),
    _of_a_launcher(_BAD_COMMAND, "execve()", r"error: execve\(\)"),
    _of_a_launcher(
        _BAD_COMMAND, _ERROR, rf"{_ERROR}(?:unrecognized arguments|the following arg|argument \S+: |ambiguous option)"
    ),
    _of_a_launcher(_BAD_COMMAND, "can't open file", r"python[\d.]*: can't open file"),
    # Open MPI
    _of_a_launcher(KILLED, " with PID ", rf"{_MPIRUN}ed on\s+signal 9\b"),
    _of_a_launcher(CRASH, " with PID ", rf"{_MPIRUN}ed on\s+signal (?:4|7|8|11)\b"),
    _of_a_launcher(EXITED, " with PID ", _MPIRUN),
    _of_a_launcher(NODE_FAILED, "Remote daemon: ", rf"Remote daemon: \S+ on node {_HOST}"),
    # MPICH, and Cray's PALS
    _of_a_launcher(ABORTED, " RUNNING AT ", rf"= +PID \d+ RUNNING AT {_HOST}"),
    _of_a_launcher(KILLED, " died from signal ", rf"{_PALS}9\b"),
    _of_a_launcher(CRASH, " died from signal ", rf"{_PALS}(?:4|7|8|11)\b"),
    _of_a_launcher(NODE_FAILED, "pdsh@", rf"{_PDSH}255"),
    _of_a_launcher(KILLED, "pdsh@", rf"{_PDSH}(?:137|247)"),
    _of_a_launcher(CRASH, "pdsh@", rf"{_PDSH}(?:139|245)"),
    _of_a_launcher(EXITED, "pdsh@", _PDSH),
    _of_a_launcher(NODE_FAILED, "marked dead", rf"address: {_HOST} .*marked dead"),  # Ray
)
WORDS = frozenset(word for rule in (*OF_RANKS, *OF_LAUNCHERS) for word in rule.words)

# An exception that no rule above knows is the program's, unless it is one of these. None passes another's failure on.
_OF_EXCEPTIONS: tuple[tuple[Kind | None, str], ...] = (
    (None, r"^[\w.]*(?:ChildFailed|ProcessExited|ProcessRaised|CalledProcess|RayTask|ActorDied|RayActor|SystemExit)"),
    (TOLD_TO_END, r"^[\w.]*(?:SignalException|KeyboardInterrupt|SIGTERMException)|killed by signal: Terminated"),
    (
        _NO_GPU,
        r"No (?:CUDA|HIP) GPUs are available|no GPUs found|Found no NVIDIA driver|CUDA unknown error"
        r"|driver initialization failed|cudaGetDeviceCount|NVML_SUCCESS|NVMLError",
    ),
    (_GPU_ERROR, r"CUDNN_STATUS_(?:EXECUTION_FAILED|INTERNAL_ERROR)|Triton Error \[CUDA\]"),
    (
        _STORAGE,
        r"Input/output error|Stale file handle|No space left on device|Read-only file system"
        r"|Transport endpoint is not connected|transport endpoint shutdown",
    ),
    (EXCEPTION, r"^(?:Type|Value|Key|Index|Name|Attribute|Import|ModuleNotFound|FileNotFound|Assertion)Error"),
    (EXCEPTION, r"[Aa]ddress already in use|DDP expects same model|Expected to have finished reduction"),
    (
        _NO_CONNECTION,
        r"^[\w.]*(?:Dist(?:Backend|Network|Store)|Rendezvous|Connection|Timeout|BrokenPipe|gaierror)"
        r"|[Gg]loo|TCPStore|key-value store|store based barrier|Broken pipe|Connection |[Tt]imed out|Socket Timeout"
        r"|NCCL (?:[Ee]rror|comm)|No route to host|is unreachable",
    ),
)
_BY_SIGNAL = {4: CRASH, 6: ABORTED, 7: CRASH, 8: CRASH, 9: KILLED, 11: CRASH}  # torchrun ends the others with 15
_OF_NCCLS_VICTIMS = (nccl_warnings.SOCKET_FAILED, nccl_warnings.FLUSHED)


def first_match(rules: list[Rule], line: str) -> tuple[Kind, re.Match[str]] | None:
    for rule in rules:
        if found := rule.pattern.search(line):
            return rule.kind, found
    return None


def of_an_exception(text: str) -> Kind | None:
    """`text` starts with its class. A launcher's exception, which only says that a worker failed, has no kind."""
    for kind, pattern in _OF_EXCEPTIONS:
        if re.search(pattern, text):
            return kind
    return EXCEPTION


def of_an_exit_code(code: int) -> Kind | None:
    """As torchrun gives it: a signal is negative."""
    return EXITED if code > 0 else _BY_SIGNAL.get(-code)


@cache
def of_nccl(meaning: str, names_a_peer: bool) -> Kind:
    if meaning == nccl_warnings.NO_ANSWER:
        return NO_ANSWER
    if meaning in _OF_NCCLS_VICTIMS:
        return Kind(meaning, Role.VICTIM, 0, 3, survivable=True)
    if meaning in nccl_warnings.OF_THE_OWN_NIC:
        return Kind(meaning, Role.HOST, 8, survivable=meaning == nccl_warnings.LINK_DOWN)
    if names_a_peer or meaning == nccl_warnings.LIBFABRIC_FAILED:
        return Kind(meaning, Role.UNCLEAR, 1, 3)
    return Kind(meaning, Role.UNCLEAR, 8, survivable=True)
