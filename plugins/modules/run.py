#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: run
short_description: The steps of a preflight run that happen on the controller
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - The steps of the C(gpufleet.preflight.preflight) role, which is the way to use it.
extends_documentation_fragment:
  - gpufleet.preflight.attributes
attributes:
  check_mode:
    support: partial
    details: V(open) checks the settings, says what would run, and opens no run for the later steps.
  diff_mode:
    support: none
options:
  step:
    description:
      - V(validate) reads each host's C(preflight_*) variables; register it as C(_preflight_settings).
      - V(open) refuses bad settings, and makes the report folder.
      - V(start) starts a pod on each host that is a Kubernetes node.
      - V(plan) waits for the last inspections, forms the node groups, and renders the profiles.
      - V(judge) gives the verdicts, writes the report, and deletes the pods.
      - V(publish) sets each host's C(preflight_result).
      - V(conclude) fails the hosts that keep the run from passing, which sets the exit code.
    type: str
    required: true
    choices: [validate, open, start, plan, judge, publish, conclude]
  run:
    description: The value of RV(preflight_journal), for the steps after V(open).
    type: str
"""

EXAMPLES = r"""
- name: Judge and write the report
  gpufleet.preflight.run:
    run: "{{ _preflight_run.preflight_journal }}"
    step: judge
  run_once: true
"""

RETURN = r"""
preflight_journal:
  description: Identifies the run to its later steps.
  returned: from V(open), unless in check mode
  type: str
passed:
  description: Whether the run passed.
  returned: from V(judge)
  type: bool
folder:
  description: The report folder.
  returned: from V(judge)
  type: str
"""
