#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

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
    description: The values in the request that must not appear in any message.
    type: list
    elements: str
    required: true
  code:
    description: The collection's code for hosts, as a zip file in base64.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Inspect the host, which calls this module
  gpufleet.preflight.node_facts:
"""

RETURN = r""" # """

import sys

# This is what Ansible calls a JSONARGS module. For an ordinary one, a host compiles Ansible's library anew in each
# task, which takes longer than most steps do, and the controller parses all of our code to find what to send.
# It is written for Python 3.6, so that it can say that such a Python is too old.
_ARGUMENTS = r"""<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"""


def main() -> None:
    # Python has put the current folder first, where a user's `random.py` would hide the standard library's.
    sys.path[:] = [folder for folder in sys.path if folder not in ("", ".")]

    import base64
    import importlib
    import json
    import os
    import tempfile

    if sys.version_info < (3, 9):  # noqa: UP036
        too_old = f"gpufleet.preflight needs Python 3.9 or later, and {sys.executable} is older."
        json.dump({"failed": True, "msg": f"{too_old} Name a newer one in ansible_python_interpreter."}, sys.stdout)
        return
    if not os.access(".", os.R_OK | os.X_OK):  # after `become`, it may be another user's home
        os.chdir("/")
    arguments = json.loads(_ARGUMENTS)
    with tempfile.NamedTemporaryFile(prefix="preflight-step-", suffix=".zip") as code:
        code.write(base64.b64decode(arguments["code"]))
        code.flush()
        sys.path.insert(0, code.name)
        importlib.import_module("gpufleet_preflight.module_utils._node.archives").compile_only_once()
        steps = importlib.import_module("gpufleet_preflight.module_utils._node.steps")
        request, check_mode = json.loads(arguments["request"]), arguments["_ansible_check_mode"]
        result = steps.take_step(arguments["step"], request, secrets=arguments["secrets"], check_mode=check_mode)
    sys.stdout.write(f"\n{json.dumps(result)}\n")  # a login script may have left its line open


if __name__ == "__main__":
    main()
