#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: reboot
short_description: The steps of the repair playbook on a host that is rebooted over SSH
version_added: 0.4.0
author: gpufleet (@gpufleet)
description:
  - The playbook C(gpufleet.preflight.repair) is the way to use it.
  - It runs C(shutdown -r now) as root, unless the host runs a job or is the controller itself.
extends_documentation_fragment:
  - gpufleet.preflight.attributes
attributes:
  check_mode:
    support: none
  diff_mode:
    support: none
options:
  begun:
    description: What the first step of M(gpufleet.preflight.repair) returned.
    type: dict
    required: true
  state:
    description: V(asked) reboots the host and returns at once. V(back) waits for its new boot id.
    type: str
    required: true
    choices: [asked, back]
"""

EXAMPLES = r"""
- name: Reboot the host
  gpufleet.preflight.reboot:
    begun: "{{ hostvars.localhost.begun }}"
    state: asked
  become: true
"""

RETURN = r"""
left:
  description: Why the host was not rebooted.
  returned: when it was not
  type: str
"""
