"""One host's part in a trial of one of the user's payloads."""

from __future__ import annotations

import asyncio
import fcntl
import json
import os
import re
import shlex
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ....module_utils._core import nccl_errors
from ....module_utils._core.gpu_vendors.known import gpu_vendor_of
from ....module_utils._core.job import Environment, Job
from ....module_utils._core.payloads import RUNNING, Payload
from ....module_utils._core.records import Json, Trial, to_text
from ....module_utils._core.secrecy import secrets_in
from ....module_utils._core.settings import Settings
from ....module_utils._core.slurm_variables import for_mpirun
from ....module_utils._node.files import work_dir_path, write_atomically
from ....module_utils._node.ports import listening_socket
from .local_ranks import all_or_first_error
from .pool import WorkerError
from .program_folders import ProgramFolders
from .supervisor import KILLED, Command

_TO_END_S = 90  # beyond the deadline, for a process that is stuck in a driver
_HOSTS_PER_LIMIT = 8  # mpirun gathers the output of all
_FOR_MPIRUN = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


class Programs:
    def __init__(self, job: Job, settings: Settings, gpus: Sequence[str]) -> None:
        self._job, self._settings, self._gpus = job, settings, gpus
        self._folders = ProgramFolders(job.launch.work_dir, job.files, job.small_files)

    def free_port(self) -> int:
        with listening_socket("", self._settings.ports) as free:
            return int(free.getsockname()[1])

    def command(self, payload: Payload, environment: Environment, keeps_output: bool = True) -> Command:
        """`keeps_output` is for a repeat, whose figure may be the one that convicts."""
        folder = self._folders.folder_of(payload.name)
        search_path = (
            f"{os.path.dirname(sys.executable)}:{environment.get('PATH') or os.environ.get('PATH', os.defpath)}"
        )
        given = [self._job.shared_settings, self._job.own_settings, environment, os.environ]
        return Command(
            words=("/bin/sh", "-c", payload.run),
            folder=str(folder),
            env={**environment, "PATH": search_path},
            timeout_s=payload.timeout_s,
            figure=payload.figure,
            secrets=(*secrets_in(given), *self._folders.secrets),
            keeps_output=keeps_output,
        )

    async def on_each_device(self, payload: Payload, command: Command) -> list[Json]:
        if payload.launch == "host":
            return await self._run(command, "host")
        names = self._gpus or [f"cpu{rank}" for rank in range(self._job.member.ranks)]
        runs = (
            self._run(replace(command, env={**command.env, **self._only(index)}), name)
            for index, name in enumerate(names)
        )
        return _joined(await all_or_first_error(runs))

    def _only(self, index: int) -> Environment:
        """Torch's numbers count within any mask that the launcher has set."""
        if not self._gpus:
            return {"LOCAL_RANK": str(index)}
        name, *others = gpu_vendor_of(self._job.hardware.gpus).masks
        allowed = os.environ.get(name, "").split(",")
        own = allowed[index] if len(allowed) == len(self._gpus) and allowed[index] else str(index)
        return {**dict.fromkeys(others), name: own}

    async def as_ranks(
        self, command: Command, trial: Trial, ranks_by_host: Sequence[int], address: str, port: int
    ) -> list[Json]:
        position = trial.hosts.index(self._job.member.name)
        shared = {
            "MASTER_ADDR": address,
            "MASTER_PORT": port,
            "WORLD_SIZE": sum(ranks_by_host),
            "LOCAL_WORLD_SIZE": ranks_by_host[position],
            "GROUP_RANK": position,
            "NODE_RANK": position,
            "GROUP_WORLD_SIZE": len(ranks_by_host),
            "TORCHELASTIC_RUN_ID": f"preflight-{port}",  # by which Lightning and others know torchrun
        }
        runs = []
        for local_rank in range(ranks_by_host[position]):
            own = {**shared, "RANK": sum(ranks_by_host[:position]) + local_rank, "LOCAL_RANK": local_rank}
            threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1")}  # as torchrun does
            env = {**threads, **command.env, **{name: str(value) for name, value in own.items()}}
            runs.append(self._run(replace(command, env=env), None))
        return _joined(await all_or_first_error(runs))

    @contextmanager
    def expecting_mpirun(self, command: Command) -> Iterator[None]:
        """mpirun starts a script that each host has written itself, so that no host takes another's command."""
        profile = self._job.profile
        rendered = {**dict.fromkeys(profile.unset), **{name: os.environ[name] for name in profile.env}}
        script = work_dir_path(self._job.launch.work_dir) / f"mpi-{socket.gethostname()}.sh"
        with self._ordered(replace(command, env={**rendered, **command.env}, is_captured=False)) as words:
            write_atomically(script, f"exec {shlex.join(words)}\n".encode())
            try:
                yield
            finally:
                script.unlink(missing_ok=True)

    async def mpirun(
        self, command: Command, trial: Trial, ranks_by_host: Sequence[int], addresses: Sequence[str]
    ) -> list[Json]:
        in_slurm = "SLURM_JOB_ID" in os.environ and all(re.fullmatch(r"\w[\w.-]*", name) for name in trial.hosts)
        slots = ",".join(
            f"{host}:{ranks}" for host, ranks in zip(trial.hosts if in_slurm else addresses, ranks_by_host)
        )
        script = f'exec /bin/sh {shlex.quote(str(work_dir_path(self._job.launch.work_dir)))}/mpi-"$(uname -n)".sh'
        placing = ("-np", str(sum(ranks_by_host)), "--host", slots, "--oversubscribe", "--bind-to", "none")
        launch = replace(
            command,
            words=("mpirun", *placing, "--tag-output", "--wdir", "/", "/bin/sh", "-c", script),
            env={**_FOR_MPIRUN, **for_mpirun(os.environ), **command.env, "GROUP_WORLD_SIZE": str(len(addresses))},
            is_mpirun=True,
            most_bytes=command.most_bytes * max(1, len(addresses) // _HOSTS_PER_LIMIT),
        )
        return await self._run(launch, None)

    @contextmanager
    def _ordered(self, command: Command) -> Iterator[list[str]]:
        """Gives the words that start a supervisor. Leaving the block ends it.

        The order may hold secrets. Its file has no name, so that it cannot outlive this process.
        """
        with tempfile.TemporaryFile(dir=".") as order:
            order.write(to_text(command).encode())
            order.flush()
            fcntl.lockf(order, fcntl.LOCK_EX)
            path = f"/proc/{os.getpid()}/fd/{order.fileno()}"
            yield [sys.executable, "-I", os.path.abspath(sys.argv[0]), "supervise", path]

    async def _run(self, command: Command, component: str | None) -> list[Json]:
        result = await self._supervised(command)
        if result["status"] == "ok" and result["fell_back"] and self._needs_rdma(command, component):
            result.update(status="error", error=nccl_errors.FELL_BACK)
        if result["status"] != "ok":
            error = WorkerError(result["status"], result["phase"], result["error"])
            error.component, error.output = component, result.get("output")
            raise error
        samples = result["samples"] or [{"size_bytes": 0}]
        lacks_its_figure = bool(command.figure) and not result["samples"]
        output = result["output"] if lacks_its_figure or (command.figure and command.keeps_output) else None
        for sample in samples:
            is_judged = sample["size_bytes"] == samples[-1]["size_bytes"]
            sample.update(component=component, output=output if is_judged else None)
        return list(samples)

    async def _supervised(self, command: Command) -> Json:
        with self._ordered(command) as words:
            process = await asyncio.create_subprocess_exec(
                *words, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE, start_new_session=True
            )
            try:
                answer, __ = await asyncio.wait_for(process.communicate(), command.timeout_s + _TO_END_S)
            except asyncio.TimeoutError:
                return {"status": "timeout", "phase": RUNNING, "error": "it could not be ended"}
        if answer:
            return dict(json.loads(answer))
        why = KILLED if process.returncode == -signal.SIGKILL else "its output could not be read"
        return {"status": "error", "phase": RUNNING, "error": why}

    def _needs_rdma(self, command: Command, component: str | None) -> bool:
        is_one_host = component is not None or command.env.get("GROUP_WORLD_SIZE") == "1"
        return bool(self._gpus) and self._job.profile.transport != "Socket" and not is_one_host


def _joined(results: list[list[Json]]) -> list[Json]:
    return [sample for samples in results for sample in samples]
