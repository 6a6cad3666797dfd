"""What the module `host_step` does on a host, for each of the actions."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from pathlib import Path

from .._core.errors import PreflightError
from .._core.records import Json

# Each step imports its own code, so that it does not wait for that of the others.


def _node_facts(request: Json, check_mode: bool) -> Json:
    from .file_store import intact_files
    from .files import work_dir_path
    from .inspection import inspect_this_host
    from .launch import stored_payloads
    from .mounts import hung_folders, leads_into

    work_dir, files = request.pop("work_dir"), request.pop("files")
    facts, stored = inspect_this_host(**request), []
    if not leads_into(Path("/"), str(work_dir_path(work_dir)), hung_folders(facts["mounts"])):
        stored = stored_payloads(work_dir) + intact_files(work_dir, files)
    return {"changed": False, "facts": facts, "payloads": stored}


def _nccl_env(request: Json, check_mode: bool) -> Json:
    from .env_files import write_env_files

    try:
        return write_env_files(**request, check_mode=check_mode)
    except (PreflightError, OSError) as error:
        raise PreflightError(f"cannot write the environment files: {error}") from None


def _venv(request: Json, check_mode: bool) -> Json:
    from .venv import Venv, VenvRequest

    try:
        return Venv(VenvRequest(**request)).ensure(check_mode=check_mode)
    except OSError as error:
        raise PreflightError(f"cannot build the venv: {error}") from None


def _benchmark(request: Json, check_mode: bool) -> Json:
    from .._core.job import Job
    from .file_store import store_file
    from .launch import stage, start_runner
    from .runner_answer import failed_step

    job = Job.load(request["job"])
    try:
        written = _nccl_env(request["env_files"], check_mode) if "env_files" in request else {}
    except PreflightError as error:
        return failed_step("setup.profile", str(error))
    try:
        for digest, path in request["files"].items():
            with open(path, "rb") as stream:
                store_file(job.launch.work_dir, digest, stream)
        staged = stage(job.launch, base64.b64decode(request["payload"]))
        if job.launch.from_outside:
            return {**staged, "env_files": written}
        started = start_runner(job, staged)
        started.pop("command", None)  # it holds the user's launcher, and so perhaps a secret
        return {**started, "env_files": written}
    except (PreflightError, OSError) as error:
        raise PreflightError(f"cannot start the runner: {error}") from None


def _reboot(request: Json, check_mode: bool) -> Json:
    from .rebooting import look, reboot

    return reboot(**request) if request and not check_mode else look()


_STEPS = {"node_facts": _node_facts, "nccl_env": _nccl_env, "venv": _venv, "benchmark": _benchmark, "reboot": _reboot}


def take_step(name: str, request: Json, *, secrets: Sequence[str], check_mode: bool) -> Json:
    """Returns the module's result, which Ansible shows as it is under -vvv."""
    try:
        result = _STEPS[name](request, check_mode)
    except (PreflightError, OSError) as error:
        result = {"failed": True, "msg": str(error)}
    if "msg" in result:
        from .._core.secrecy import without_secrets

        result["msg"] = without_secrets(result["msg"], secrets)
    return result
