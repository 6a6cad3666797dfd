"""The guard's entry in the batch script, and the life of the process that runs the loop."""

from __future__ import annotations

import asyncio
import os
import secrets
import shutil
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.secrecy import without_secrets
from ...module_utils._core.settings import run_settings, split_settings
from ...module_utils._core.text import counted, printable
from ...module_utils._node.process import need_files
from .._controller.run.lifecycle import checked_outputs
from .._direct.placement import is_in_a_step
from .._direct.pod_variables import is_a_pod
from .._report.storage.folder import new_folder
from .._schedulers.slurm.commands import slurm
from .._schedulers.slurm.steps import shares_of
from . import signals
from .host.standby import slurm_variables
from .loop.console import Console
from .loop.guard import Guard, TakenOverError
from .loop.planning import REFUSED
from .options import Options, read_guard_options
from .orders import Orders
from .record import Record, now

_FILES_OF_STEPS = 256  # a roll call may run many at once
_WAITING = "first-loop-waits"


def guard(arguments: Sequence[str]) -> NoReturn:
    try:
        orders, record = _open(read_guard_options(arguments))
    except (PreflightError, OSError) as error:
        print(f"Preflight FAILED: {printable(str(error))}", file=sys.stderr, flush=True)
        os._exit(REFUSED)
    os._exit(_run_the_loop(orders, record))


def go_on(orders: Orders) -> NoReturn:
    """In a standby that has taken over."""
    record = Record.load(orders.folder)
    need_files(record.needed + _FILES_OF_STEPS)
    os._exit(record.exit_code if record.exit_code is not None else _run_the_loop(orders, record))


def _open(options: Options) -> tuple[Orders, Record]:
    job = _own_job(os.environ)
    hosts = [host for host, share in shares_of(job).items() if share.job == job]
    checked_outputs(split_settings(options.values)[0])
    settings = run_settings(split_settings(options.values)[0])
    needed = settings.min_good or len(hosts)
    if needed > len(hosts):
        raise PreflightError(f"--min-good is {needed}, but the job has only {counted(len(hosts), 'node')}.")
    need_files(needed + _FILES_OF_STEPS)
    reports = Path(settings.report_dir).expanduser().absolute()
    folder = new_folder(reports, f"job-{job}")
    orders = Orders(
        command=options.command,
        values={**options.values, "min_good": needed, "report_dir": str(reports)},
        stall_s=options.stall_s,
        job=job,
        job_folder=str(folder),
        secret=secrets.token_hex(32),
        slurm_env=slurm_variables(),
        output_file=_own_output_file() or str(folder / "output.log"),
    )
    orders.work_folder.mkdir(mode=0o700)
    command = without_secrets(list(options.command), orders.secrets)
    return orders, Record(job, command, hosts, needed, options.restarts, options.stall_s, now())


def _own_job(env: Mapping[str, str]) -> str:
    if "SLURM_JOB_ID" not in env and is_a_pod(env):
        raise PreflightError(
            "on Kubernetes, the Job's failure policy starts a command again. See examples/kubernetes/draining-job.yml."
        )
    if "SLURM_JOB_ID" not in env:
        raise PreflightError("a command is guarded inside a Slurm job. Run this in a batch script, or under salloc.")
    if is_in_a_step(env) or "TORCHELASTIC_RUN_ID" in env or "OMPI_COMM_WORLD_RANK" in env:
        raise PreflightError("the guard starts its own steps. Run it once, without srun or another launcher before it.")
    return env["SLURM_JOB_ID"]


def _own_output_file() -> str | None:
    path = os.path.realpath("/proc/self/fd/1")
    return path if os.path.isfile(path) else None


def _run_the_loop(orders: Orders, record: Record) -> int:
    signal.signal(signal.SIGTSTP, signal.SIG_IGN)  # to the standbys, a stopped loop is a lost one
    console = Console()
    try:
        # Not asyncio.run, which would wait for a thread that hangs in the shared folder.
        code = asyncio.new_event_loop().run_until_complete(Guard(orders, record, console).run())
    except TakenOverError:
        return _wait_for_the_successor(orders)
    finally:
        console.flush()
    first_loop_waits = (orders.work_folder / _WAITING).exists()
    shutil.rmtree(orders.work_folder, ignore_errors=True)
    if orders.term > 1 and not first_loop_waits:
        with suppress(PreflightError):  # nothing else would end the job, whose batch script was on the lost host
            slurm("scancel", orders.job)
    return code


def _wait_for_the_successor(orders: Orders) -> int:
    """This host only seemed to be lost. Slurm would end the whole job with this process, so it stays to the end."""
    for number in signals.PASSED_ON:
        signal.signal(number, signal.SIG_DFL if number in signals.ENDING else signal.SIG_IGN)
    if orders.term == 1:
        with suppress(OSError):
            (orders.work_folder / _WAITING).touch()
    while True:
        with suppress(OSError):
            code = Record.load(orders.folder).exit_code
            if code is not None and not (orders.work_folder / _WAITING).exists():  # the successor has tidied up
                return code
        time.sleep(1)
