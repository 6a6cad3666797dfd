#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: recheck
short_description: The steps of the recheck playbook before and after its run
version_added: 0.2.0
author: gpufleet (@gpufleet)
description:
  - The playbook C(gpufleet.preflight.recheck) is the way to use it.
  - Without O(prepared), it picks the hosts and their partners from the stored runs, and takes them from the scheduler.
  - With it, it gives them back, resumes each host that has passed, and drains each that is bad.
extends_documentation_fragment:
  - gpufleet.preflight.attributes
attributes:
  check_mode:
    support: partial
    details: It says whom it would test, and takes no host.
  diff_mode:
    support: none
options:
  nodes:
    description: The hosts to test, as a list such as C(gpu[01-16]) or as a host file. Unless set, all that we drained.
    type: raw
  prepared:
    description: What the first step returned.
    type: dict
  rebooted:
    description: The nodes that the repair playbook has rebooted. They take the place of O(nodes), and may be none.
    type: list
    elements: str
    version_added: 0.4.0
  report:
    description: At first, a run to read before those of C(preflight_report_dir). Afterwards, the recheck's own.
    type: str
"""

EXAMPLES = r"""
- name: Choose the hosts and their partners
  gpufleet.preflight.recheck:
    nodes: gpu03
  register: prepared
"""

RETURN = r"""
hosts:
  description: Each host to test, with its variables.
  returned: from the first step
  type: list
  elements: dict
nodes:
  description: The nodes that were resumed.
  returned: from the second step
  type: list
  elements: str
drained:
  description: The nodes that were in service, and are now drained.
  returned: from the second step
  type: list
  elements: str
  version_added: 0.4.0
"""
