#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: history
short_description: Show repeat offenders, flapping NICs and trends
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - Reads every run in a reports folder on the controller, prints its findings, and writes C(history.md) and
    C(history.html) there.
  - A report that cannot be read is named and left out.
extends_documentation_fragment:
  - gpufleet.preflight.attributes
attributes:
  check_mode:
    support: full
  diff_mode:
    support: none
options:
  reports:
    description: The folder of runs. Unless set, C(preflight_report_dir).
    type: str
"""

EXAMPLES = r"""
- name: Show repeat offenders, flapping NICs and trends
  gpufleet.preflight.history:
    reports: /shared/reports
"""

RETURN = r"""
offenders:
  description: Hosts that were bad or unreachable in two runs or more.
  returned: success
  type: list
  elements: dict
named_by_triage:
  description: Hosts to which the logs of a failed job pointed first, with how often and when they last did.
  returned: success
  type: list
  elements: dict
  version_added: 0.4.0
flapping:
  description: NICs that fail and recover.
  returned: success
  type: list
  elements: dict
trends:
  description: Each group's measurements from run to run, and the parts that slow. C(falls) marks those that get worse.
  returned: success
  type: list
  elements: dict
"""
