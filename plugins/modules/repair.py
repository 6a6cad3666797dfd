#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: repair
short_description: The steps of the repair playbook on the controller
version_added: 0.4.0
author: gpufleet (@gpufleet)
description:
  - The playbook C(gpufleet.preflight.repair) is the way to use it.
  - Without O(begun), it picks the hosts that we drained and whose remedy is a reboot, and has Slurm reboot them.
  - With it, it waits until they are back.
extends_documentation_fragment:
  - gpufleet.preflight.attributes
attributes:
  check_mode:
    support: full
  diff_mode:
    support: none
options:
  nodes:
    description: The hosts, as a list such as C(gpu[01-16]) or as a host file. Unless set, all that we drained.
    type: raw
  report:
    description: A run to read before those of C(preflight_report_dir).
    type: str
  begun:
    description: What the first step returned.
    type: dict
"""

EXAMPLES = r"""
- name: Choose the hosts, and reboot those that the scheduler can
  gpufleet.preflight.repair:
  register: begun
"""

RETURN = r"""
nodes:
  description: At first, the nodes to wait for. Afterwards, those that are back.
  returned: success
  type: list
  elements: str
troubles:
  description: By node, why it could not be repaired.
  returned: success
  type: dict
"""
