"""One host's part in a trial of one of the user's payloads."""

from __future__ import annotations

import asyncio
import fcntl
import itertools
import json
import os
import re
import shlex
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from ....module_utils._core import nccl_errors
from ....module_utils._core.job import Environment, Job
from ....module_utils._core.payloads import Payload
from ....module_utils._core.records import Json, Trial, to_text
from ....module_utils._core.settings import Settings
from ....module_utils._node.file_store import lay_out_files
from ....module_utils._node.files import work_dir_path, write_atomically
from ....module_utils._node.ports import listening_socket
from .local_ranks import all_or_first_error
from .pool import WorkerError
from .supervisor import Command

PHASE = "run"
_TO_END_S = 90  # beyond the deadline, for a process that is stuck in a driver
_HOSTS_PER_LIMIT = 8  # mpirun gathers the output of all
_FOR_MPIRUN = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "SLURM_OVERLAP": "1"}


class Programs:
    def __init__(self, job: Job, settings: Settings, gpus: Sequence[str]) -> None:
        self._job, self._settings, self._gpus = job, settings, gpus
        self._numbers = itertools.count()

    def free_port(self) -> int:
        with listening_socket("", self._settings.ports) as free:
            return int(free.getsockname()[1])

    def command(self, payload: Payload, environment: Environment) -> Command:
        folder = Path(f"payload-{payload.name}").absolute()
        if not folder.exists():
            lay_out_files(self._job.launch.work_dir, self._job.files.get(payload.name, {}), folder)
        search_path = (
            f"{os.path.dirname(sys.executable)}:{environment.get('PATH') or os.environ.get('PATH', os.defpath)}"
        )
        env = {**environment, "PATH": search_path}
        return Command(("/bin/sh", "-c", payload.run), str(folder), env, payload.timeout_s, figure=payload.figure)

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
        is_amd = self._job.hardware.gpus[0]["vendor"] == "amd"
        name = "ROCR_VISIBLE_DEVICES" if is_amd else "CUDA_VISIBLE_DEVICES"
        allowed = os.environ.get(name, "").split(",")
        own = allowed[index] if len(allowed) == len(self._gpus) and allowed[index] else str(index)
        return {"HIP_VISIBLE_DEVICES": None, "CUDA_VISIBLE_DEVICES": None, name: own}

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
        }
        runs = []
        for local_rank in range(ranks_by_host[position]):
            own = {**shared, "RANK": sum(ranks_by_host[:position]) + local_rank, "LOCAL_RANK": local_rank}
            threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1")}  # as torchrun does
            env = {**threads, **command.env, **{name: str(value) for name, value in own.items()}}
            runs.append(self._run(replace(command, env=env), None, log_name=f"rank{local_rank}"))
        return _joined(await all_or_first_error(runs))

    @contextmanager
    def expecting_mpirun(self, command: Command) -> Iterator[None]:
        """mpirun starts a script that each host has written itself, so that no host takes another's command."""
        profile = self._job.profile
        rendered = {**dict.fromkeys(profile.unset), **{name: os.environ[name] for name in profile.env}}
        script = work_dir_path(self._job.launch.work_dir) / f"mpi-{socket.gethostname()}.sh"
        with self._ordered(replace(command, env={**rendered, **command.env})) as words:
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
            words=("mpirun", *placing, "--wdir", "/", "/bin/sh", "-c", script),
            env={**_FOR_MPIRUN, **command.env, "GROUP_WORLD_SIZE": str(len(addresses))},
            most_bytes=command.most_bytes * max(1, len(addresses) // _HOSTS_PER_LIMIT),
        )
        return await self._run(launch, None, log_name="mpirun")

    @contextmanager
    def _ordered(self, command: Command) -> Iterator[list[str]]:
        """Gives the words that start a supervisor. Leaving the block ends it."""
        path = Path(f"order-{next(self._numbers)}.json").absolute()
        write_atomically(path, to_text(command).encode())
        with ExitStack() as stack:
            stack.callback(path.unlink)
            fcntl.lockf(stack.enter_context(path.open("ab")), fcntl.LOCK_EX)
            yield [sys.executable, "-I", os.path.abspath(sys.argv[0]), "supervise", str(path)]

    async def _run(self, command: Command, component: str | None, *, log_name: str = "") -> list[Json]:
        with self._ordered(replace(command, log=f"{command.folder}.{log_name or component}.log")) as words:
            process = await asyncio.create_subprocess_exec(
                *words, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE, start_new_session=True
            )
            try:
                answer, __ = await asyncio.wait_for(process.communicate(), command.timeout_s + _TO_END_S)
                result = json.loads(answer or '{"status": "error", "error": "its output could not be read"}')
            except asyncio.TimeoutError:
                result = {"status": "timeout", "error": "it could not be ended"}
        if result["status"] == "ok" and result["fell_back"] and self._needs_rdma(command, component):
            result.update(status="error", error=nccl_errors.FELL_BACK)
        if result["status"] != "ok":
            error = WorkerError(result["status"], PHASE, result["error"])
            error.component, error.output = component, result.get("output")
            raise error
        samples = result["samples"] or [{"size_bytes": 0, "output": result["output"] if command.figure else None}]
        return [{**sample, "component": component} for sample in samples]

    def _needs_rdma(self, command: Command, component: str | None) -> bool:
        is_one_host = component is not None or command.env.get("GROUP_WORLD_SIZE") == "1"
        return bool(self._gpus) and self._job.profile.transport != "Socket" and not is_one_host


def _joined(results: list[list[Json]]) -> list[Json]:
    return [sample for samples in results for sample in samples]
