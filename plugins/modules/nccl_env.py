#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: nccl_env
short_description: Render the NCCL environment for a host's own fabric
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - Finds the host's compute NICs and GID index, and renders a profile for them on the controller.
  - Writes C(nccl-HOSTNAME.env), for a job script to C(source), and C(nccl-HOSTNAME.conf), for C(NCCL_CONF_FILE).
extends_documentation_fragment:
  - gpufleet.preflight.attributes
  - gpufleet.preflight.step
attributes:
  check_mode:
    support: full
  diff_mode:
    support: full
options:
  profile:
    description:
      - V(auto) (unless set), V(broadcom), V(ainic), V(mellanox_ib), V(mellanox_roce), V(efa), V(tcp),
        or a YAML file on the controller.
    type: str
  env:
    description: A mapping of variables that override the profile. A null value removes one.
    type: raw
  rails:
    description: A list of the RDMA devices or interfaces to use. Unless set, they are discovered.
    type: raw
  management_interface:
    description: The interface for NCCL's bootstrap. Unless set, the one that SSH arrives on, or the default route's.
    type: str
  python:
    description: The job's interpreter. On AMD GPUs, the profile follows the ROCm of its torch and not the host's.
    type: str
  launcher:
    description: The command that starts that interpreter in the job's container.
    type: raw
  dest:
    description: The folder for both files; hosts may share it. Unless set, the work folder.
    type: str
  work_dir:
    description: The private work folder, C(/tmp/gpufleet-preflight-UID) unless set.
    type: str
"""

EXAMPLES = r"""
- name: Render the environment for a Broadcom fabric
  gpufleet.preflight.nccl_env:
    profile: broadcom
    env:
      NCCL_IB_TC: 104
    dest: /shared/nccl
"""

RETURN = r"""
env:
  description: The rendered variables.
  returned: success
  type: dict
profile:
  description: The profile that was used.
  returned: success
  type: str
env_file:
  description: The file to C(source).
  returned: success
  type: str
conf_file:
  description: The file in the form of C(nccl.conf).
  returned: success
  type: str
"""
