#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: node_facts
short_description: Read a host's GPUs, RDMA devices, interfaces and limits
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - Reads sysfs and procfs with Python's standard library alone. It needs no root and changes nothing.
  - A probe that fails or hangs is listed under C(facts.not_run).
  - Supports check mode.
extends_documentation_fragment: gpufleet.preflight.step
options:
  timeout_s:
    description: How long the probes may take, 20 seconds unless set.
    type: float
  management_interface:
    description: Where hosts find each other. Unless set, the interface that SSH arrives on, or the default route's.
    type: str
  work_dir:
    description: The work folder in which to look for payloads.
    type: str
"""

EXAMPLES = r"""
- name: Inspect the host
  gpufleet.preflight.node_facts:
  register: node

- name: Show its active RDMA devices
  ansible.builtin.debug:
    msg: "{{ node.facts.rdma | selectattr('state', 'eq', 'ACTIVE') | map(attribute='device') }}"
"""

RETURN = r"""
facts:
  description:
    - The hardware is under C(gpus), C(gpu_health), C(rdma) (one entry per port), C(interfaces), C(management),
      C(routes), C(verbs), C(counter_growth), C(acs) and C(traffic_classes).
    - The rest is under C(hostname), C(limits), C(versions), C(system), C(libraries), C(nccl_settings), C(kernel_log),
      C(busy) (reasons, empty when idle) and C(not_run).
    - A value that could not be read is null.
  returned: success
  type: dict
payloads:
  description: Digests of the benchmark payloads that the host already has.
  returned: success
  type: list
  elements: str
"""

from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.errors import PreflightError
from ..module_utils._node.inspection import inspect_host
from ..module_utils._node.launch import stored_payloads


def main() -> None:
    spec: dict[str, dict[str, str]] = {
        "timeout_s": {"type": "float"},
        "management_interface": {},
        "reached_at": {},
        "own_job": {},
        "work_dir": {},
    }
    spec.update(python={}, launcher={"type": "list", "elements": "str"})
    module = AnsibleModule(spec, supports_check_mode=True)
    work_dir = module.params.pop("work_dir")
    try:
        module.exit_json(
            changed=False, facts=inspect_host(Path("/"), **module.params), payloads=stored_payloads(work_dir)
        )
    except (PreflightError, OSError) as error:
        module.fail_json(str(error))


if __name__ == "__main__":
    main()
