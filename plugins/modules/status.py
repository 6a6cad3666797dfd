#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: status
short_description: Say which nodes are out of service, why, since when, and what to run next
version_added: 0.4.0
author: gpufleet (@gpufleet)
description:
  - Asks Slurm or Kubernetes, and reads the runs in C(preflight_report_dir). It changes nothing.
  - It fails if an interrupted run has left a job or pods that could not be cleaned up.
extends_documentation_fragment:
  - gpufleet.preflight.attributes
attributes:
  check_mode:
    support: full
  diff_mode:
    support: none
options:
  report:
    description: A run to read before those of C(preflight_report_dir).
    type: str
"""

EXAMPLES = r"""
- name: Say which nodes are out of service
  gpufleet.preflight.status:
  register: out_of_service
"""

RETURN = r"""
nodes:
  description:
    - Each has C(node), C(state), C(reason), C(advice), C(command) and C(since_s), which is in seconds since 1970.
    - The state is V(drained) by us, V(held) by somebody else, V(unavailable), or V(bad) and still in service.
  returned: success
  type: list
  elements: dict
"""
