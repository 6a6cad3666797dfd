#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: triage
short_description: Tell from a failed job's logs whether a host or the program is at fault
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - Reads logs, flight-recorder dumps and NCCL's RAS reports on the controller. It classifies their errors, compares
    how far each rank got, and maps ranks and addresses to hosts.
  - Writes the hosts, one a line, to a new C(triage-TIMESTAMP.txt) in C(preflight_report_dir). Where one host
    is clearly first, C(triage-TIMESTAMP.suspect) names it for the history.
  - Only a test marks a host as bad. The hosts that logs name are often only the first to notice.
extends_documentation_fragment:
  - gpufleet.preflight.attributes
attributes:
  check_mode:
    support: full
  diff_mode:
    support: none
options:
  logs:
    description:
      - Files, folders or patterns, as a list or separated by commas. Files may end in C(.gz).
      - A guarded job needs none, because the guard has kept them.
    type: raw
  report:
    description: An earlier run of these hosts, whose addresses and node list name what the logs alone do not.
    type: str
  job:
    description:
      - The Slurm job. A gated job's run and chosen hosts are found in C(preflight_report_dir).
      - The nodes of any other job are asked of C(squeue) or C(sacct).
    type: raw
    version_added: 0.2.0
  nodes:
    description: The job's hosts in rank order, as a list such as C(gpu[01-16]) or as a host file.
    type: raw
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: List whom to test first, from a failed job's logs
  gpufleet.preflight.triage:
    logs: slurm-4711*.out
"""

RETURN = r"""
blame:
  description: Whose fault the failure is. It is V(unknown) where the logs show nothing, or only who was waited for.
  returned: success
  type: str
  choices: [host, program, unknown]
  version_added: 0.4.0
traceback:
  description: The first traceback of the failure, or null.
  returned: success
  type: str
  version_added: 0.4.0
test_first:
  description:
    - Each C(host) with its C(reasons), the likeliest first.
    - It is empty where the program is at fault, and where the logs do not tell the hosts apart.
  returned: success
  type: list
  elements: dict
command:
  description: The command that tests the leads, or all of the job's hosts where none stands out. It may be null.
  returned: success
  type: str
remedies:
  description: Each reason of NCCL's that lies in the job's set-up, as C(text), with its C(remedy) and its C(hosts).
  returned: success
  type: list
  elements: dict
  version_added: 0.3.0
errors:
  description: The number of lines of each kind of error.
  returned: success
  type: dict
"""
