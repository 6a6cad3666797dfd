#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: drain
short_description: Drain bad nodes, or resume those that have passed
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - Runs C(scontrol) on the controller, as a user who must be a Slurm operator or administrator. For a run on
    Kubernetes it runs C(kubectl), and sets or removes the taint C(gpufleet.preflight/bad:NoSchedule).
  - Drains the hosts that are C(bad), or else those of O(nodes). It keeps a reason that a node already has, and refuses
    to hold more than C(preflight_drain_share) of the cluster.
  - Resumes only nodes that it drained, and that a later run has passed in the same tests.
extends_documentation_fragment:
  - gpufleet.preflight.attributes
attributes:
  check_mode:
    support: full
  diff_mode:
    support: none
options:
  nodes:
    description: The hosts to drain whatever a run says of them, as a list such as C(gpu[01-16]) or as a host file.
    type: raw
    version_added: 0.4.0
  reason:
    description: Why the hosts of O(nodes) are drained. Each of the two options needs the other.
    type: str
    version_added: 0.4.0
  report:
    description: A run's C(report.json) or folder. Unless set, C(latest) in C(preflight_report_dir).
    type: str
  state:
    description: What to do.
    type: str
    required: true
    choices: [drained, resumed]
"""

EXAMPLES = r"""
- name: Drain bad nodes, or resume those that have passed
  gpufleet.preflight.drain:
    report: reports/latest
    state: drained
"""

RETURN = r"""
nodes:
  description: The nodes that were drained or resumed.
  returned: success
  type: list
  elements: str
left:
  description: By host, why it was left as it is.
  returned: success
  type: dict
"""
