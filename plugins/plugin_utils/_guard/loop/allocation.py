"""The Slurm job that is guarded, and the steps that the guard starts in it."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.slurm_variables import JOB_LAYOUT
from ....module_utils._core.text import last_lines
from ..._schedulers.slurm.commands import nodes, slurm
from ..._schedulers.slurm.steps import Share, shares_of, step_flags
from ..orders import Orders

_ASK_AGAIN_S = 5
_EXIT_S = 2
# One task on each host, whatever the site's defaults are. No task ends because another has.
_STEP = (
    "--ntasks-per-node=1", "--overlap", "--cpu-bind=none", "--mpi=none", "--export=ALL",
    "--no-kill", "--kill-on-bad-exit=0", "--wait=0", "--quiet",
)  # fmt: skip
# Some of Slurm's ProctrackTypes signal every process below a batch script. srun answers SIGTERM by killing its step,
# which would leave the job no time to save. So srun runs as an orphan.
_AS_AN_ORPHAN = (sys.executable, "-ISc", "import os, sys; os.fork() or os.execvp(sys.argv[1], sys.argv[1:])")


class JobIsEndingError(Exception):
    """Slurm has cancelled or pre-empted the job."""


class Allocation:
    def __init__(self, orders: Orders, say: Callable[[str], None]) -> None:
        self.orders, self._say = orders, say
        self.addresses: dict[str, str] = {}  # by node, where Slurm reaches it
        self._shares: dict[str, Share] = {}

    async def hosts(self) -> list[str]:
        """Those that the job still has. While Slurm's controller does not answer, this waits."""
        has_complained = False
        while True:
            try:
                return await asyncio.to_thread(self._read)
            except PreflightError as error:
                if not has_complained:
                    self._say(f"Waiting for Slurm: {error}")
                has_complained = True
            await asyncio.sleep(_ASK_AGAIN_S)

    def _read(self) -> list[str]:
        job = self.orders.job
        if not is_running(job):
            raise JobIsEndingError
        self._shares = {name: share for name, share in shares_of(job).items() if share.job == job}
        if not self.addresses:
            self.addresses = {name: node.address for name, node in nodes().items()}
        return list(self._shares)

    async def start(self, label: str, hosts: Sequence[str], words: Sequence[str], *, uses_gpus: bool) -> Step:
        """One task on each of the hosts."""
        name = f"{self.orders.folder.name}-{label}"
        place = [f"--jobid={self.orders.job}", f"--nodelist={','.join(hosts)}", f"--job-name={name}"]
        place += [f"--nodes={len(hosts)}", f"--ntasks={len(hosts)}"]
        gpus = step_flags([self._shares[host] for host in hosts]) if uses_gpus else ["--gres=none"]
        env = {variable: value for variable, value in os.environ.items() if variable not in JOB_LAYOUT}
        step = Step(self, name)
        await step.start(["srun", *place, *_STEP, *gpus, *words], {**env, **self.orders.as_environment()})
        return step

    def own_command(self, *arguments: str) -> list[str]:
        return [sys.executable, os.path.abspath(sys.argv[0]), "guard-step", *arguments]

    async def signal_steps(self, is_meant: Callable[[str], bool], number: signal.Signals) -> None:
        """The job's steps whose names are meant."""

        def send() -> None:
            for line in slurm("squeue", "--steps", "--noheader", f"--jobs={self.orders.job}", "--format=%i %j").split(
                "\n"
            ):
                step, __, name = line.partition(" ")
                if is_meant(name):
                    # Without --ctld, scancel calls each host itself, and waits for those that are lost.
                    slurm("scancel", "--ctld", f"--signal={number.value}", step)

        with suppress(PreflightError):  # it has just ended
            await asyncio.to_thread(send)


def is_running(job: str) -> bool:
    """A job that is pre-empted with a grace time still runs, but should start nothing new."""
    try:
        listed = slurm("squeue", "--noheader", "--states=all", f"--jobs={job}", "--Format=JobID,State,PreemptTime")
    except PreflightError as error:
        if "Invalid job id" in str(error):
            return False
        raise
    for number, state, *pre_empted in map(str.split, listed.splitlines()):
        if number == job:  # the first task of an array stands for all of them
            return state in ("RUNNING", "RESIZING", "SUSPENDED") and not "".join(pre_empted).isdecimal()
    return False


class Step:
    """One srun. Its tasks' standard input stays open for as long as this process lives."""

    def __init__(self, allocation: Allocation, name: str) -> None:
        self._allocation, self._name = allocation, name
        self.on_output: Callable[[bytes], object] = lambda chunk: None
        self.on_error: Callable[[bytes], object] = lambda chunk: None
        self._errors: deque[bytes] = deque(maxlen=50)

    async def start(self, command: Sequence[str], env: dict[str, str]) -> None:
        pipe = asyncio.subprocess.PIPE
        reading, writing = os.pipe()  # asyncio would close its own when the orphan's parent exits
        os.set_blocking(writing, False)
        self._input = open(writing, "wb", buffering=0)  # noqa: SIM115
        self._parent = await asyncio.create_subprocess_exec(
            *_AS_AN_ORPHAN, *command, env=env, stdin=reading, stdout=pipe, stderr=pipe, start_new_session=True
        )
        os.close(reading)
        self._reading = asyncio.gather(
            _read(self._parent.stdout, self._take_output), _read(self._parent.stderr, self._take_error)
        )

    @property
    def has_ended(self) -> bool:
        return self._reading.done()

    @property
    def errors(self) -> str:
        return b"".join(self._errors).decode(errors="replace")

    @property
    def last_words(self) -> str:
        return last_lines(self.errors) or "it printed no error"

    def send_line(self) -> None:
        with suppress(OSError):
            self._input.write(b"\n")

    def close_input(self) -> None:
        self._input.close()

    async def signal(self, number: signal.Signals) -> None:
        await self._allocation.signal_steps(self._name.__eq__, number)

    async def wait(self, timeout_s: float) -> None:
        await asyncio.wait([self._reading], timeout=timeout_s)

    async def end(self, *, patience_s: float = _EXIT_S) -> None:
        """srun waits for ever for a host that is lost, so it is killed after its step."""
        self.on_error = lambda chunk: None
        await self.wait(patience_s)
        if not self.has_ended:
            await self.signal(signal.SIGKILL)
        if not self.has_ended:
            with suppress(ProcessLookupError):
                os.killpg(self._parent.pid, signal.SIGKILL)
        self.close_input()

    def _take_output(self, chunk: bytes) -> None:
        self.on_output(chunk)

    def _take_error(self, chunk: bytes) -> None:
        self._errors.append(chunk)
        self.on_error(chunk)


async def _read(stream: asyncio.StreamReader | None, take: Callable[[bytes], object]) -> None:
    while stream and (chunk := await stream.read(64 * 1024)):
        take(chunk)
