#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: triage
short_description: List whom to test first, from a failed job's logs
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - Reads log files on the controller, classifies NCCL's and torch's errors, and maps ranks and addresses to hosts.
  - Writes the hosts, one a line, to a new C(triage-TIMESTAMP.txt) in C(preflight_report_dir).
  - Logs convict nobody. The hosts that they name are often only the first to notice.
extends_documentation_fragment:
  - gpufleet.preflight.attributes
attributes:
  check_mode:
    support: full
  diff_mode:
    support: none
options:
  logs:
    description: Files, folders or patterns, as a list or separated by commas. Files may end in C(.gz).
    type: raw
  report:
    description: An earlier run of these hosts, whose addresses name the peers that the logs alone do not.
    type: str
"""

EXAMPLES = r"""
- name: List whom to test first, from a failed job's logs
  gpufleet.preflight.triage:
    logs: slurm-4711*.out
"""

RETURN = r"""
test_first:
  description: Each C(host) with its C(reasons), the likeliest first.
  returned: success
  type: list
  elements: dict
errors:
  description: The number of lines of each kind of error.
  returned: success
  type: dict
"""
