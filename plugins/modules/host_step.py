#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: host_step
short_description: The part of the collection's other modules that runs on a host
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - Not for playbooks, and it may change in any release. Use M(gpufleet.preflight.node_facts),
    M(gpufleet.preflight.nccl_env), M(gpufleet.preflight.venv) and M(gpufleet.preflight.benchmark), which call it.
attributes:
  check_mode:
    description: Can run in check mode, and change nothing.
    support: full
  diff_mode:
    description: Can show what it changes.
    support: partial
    details: Only the environment files.
options:
  step:
    description: The module on whose behalf it runs.
    type: str
    required: true
    choices: [node_facts, nccl_env, venv, benchmark, reboot]
  request:
    description: What that module has worked out on the controller, as JSON.
    type: str
    required: true
  secrets:
    description: The values in the request that must not appear in any result.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Inspect the host, which calls this module
  gpufleet.preflight.node_facts:
"""

RETURN = r""" # """

import base64
import json
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..module_utils._node.archives import compile_only_once

# Each step imports its own code, so that it does not wait for that of the others.


def _node_facts(request: Json, check_mode: bool) -> Json:
    from ..module_utils._node.file_store import intact_files
    from ..module_utils._node.files import work_dir_path
    from ..module_utils._node.inspection import inspect_this_host
    from ..module_utils._node.launch import stored_payloads
    from ..module_utils._node.mounts import hung_folders, leads_into

    work_dir, files = request.pop("work_dir"), request.pop("files")
    facts, stored = inspect_this_host(**request), []
    if not leads_into(Path("/"), str(work_dir_path(work_dir)), hung_folders(facts["mounts"])):
        stored = stored_payloads(work_dir) + intact_files(work_dir, files)
    return {"changed": False, "facts": facts, "payloads": stored}


def _nccl_env(request: Json, check_mode: bool) -> Json:
    from ..module_utils._node.env_files import write_env_files

    try:
        return write_env_files(**request, check_mode=check_mode)
    except (PreflightError, OSError) as error:
        raise PreflightError(f"cannot write the environment files: {error}") from None


def _venv(request: Json, check_mode: bool) -> Json:
    from ..module_utils._node.venv import Venv, VenvRequest

    try:
        return Venv(VenvRequest(**request)).ensure(check_mode=check_mode)
    except OSError as error:
        raise PreflightError(f"cannot build the venv: {error}") from None


def _benchmark(request: Json, check_mode: bool) -> Json:
    from ..module_utils._core.job import Job
    from ..module_utils._node.file_store import store_file
    from ..module_utils._node.launch import failed_step, stage, start_runner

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
        return {**(staged if job.launch.from_outside else start_runner(job, staged)), "env_files": written}
    except (PreflightError, OSError) as error:
        raise PreflightError(f"cannot start the runner: {error}") from None


def _reboot(request: Json, check_mode: bool) -> Json:
    from ..module_utils._node.rebooting import look, reboot

    return reboot(**request) if request and not check_mode else look()


_STEPS = {"node_facts": _node_facts, "nccl_env": _nccl_env, "venv": _venv, "benchmark": _benchmark, "reboot": _reboot}


def main() -> None:
    compile_only_once()
    spec = {
        "step": {"type": "str", "required": True, "choices": list(_STEPS)},
        "request": {"type": "str", "required": True, "no_log": True},
        "secrets": {"type": "list", "elements": "str", "no_log": True},
    }
    module = AnsibleModule(spec, supports_check_mode=True)
    try:
        result = _STEPS[module.params["step"]](json.loads(module.params["request"]), module.check_mode)
    except (PreflightError, OSError) as error:
        module.fail_json(str(error))
    else:
        module.exit_json(**result)


if __name__ == "__main__":
    main()
