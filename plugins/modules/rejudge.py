#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rejudge
short_description: Judge a stored run again
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - Applies the C(preflight_*) thresholds, rules, waivers, expectations, baseline and exports that are set to a stored
    run, and writes a new report beside it. No host is contacted, and the original and C(latest) stay as they are.
  - Fails when the run does not pass.
extends_documentation_fragment:
  - gpufleet.preflight.attributes
attributes:
  check_mode:
    support: none
  diff_mode:
    support: none
options:
  report:
    description: A run's C(report.json) or folder. Unless set, C(latest) in C(preflight_report_dir).
    type: str
"""

EXAMPLES = r"""
- name: Judge a stored run again
  gpufleet.preflight.rejudge:
    report: reports/latest
  vars:
    preflight_slow_ratio: 0.9
"""

RETURN = r"""
folder:
  description: The new report's folder.
  returned: always
  type: str
passed:
  description: Whether the run passes now.
  returned: always
  type: bool
"""
