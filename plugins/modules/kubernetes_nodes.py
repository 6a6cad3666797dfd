#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: kubernetes_nodes
short_description: List the Kubernetes nodes to test
version_added: 0.2.0
author: gpufleet (@gpufleet)
description:
  - For the C(kubernetes) playbook, which needs no inventory. It asks C(kubectl), and changes nothing.
  - The nodes are those of C(preflight_selector), or else those that C(preflight_pod_template) can run on.
extends_documentation_fragment:
  - gpufleet.preflight.attributes
attributes:
  check_mode:
    support: full
  diff_mode:
    support: none
options:
  nodes:
    description: Only these of them, as a list such as C(gpu[01-16]) or as a host file.
    type: raw
"""

EXAMPLES = r"""
- name: List the nodes
  gpufleet.preflight.kubernetes_nodes:
  register: listed
"""

RETURN = r"""
hosts:
  description: For each node, its C(name) and its host variables.
  returned: success
  type: list
  elements: dict
"""
