#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: benchmark
short_description: Launch a preflight run's torch benchmarks, and collect their results
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - A step of the C(gpufleet.preflight.preflight) role, which is the way to use it.
  - Launching and collecting are two tasks, because hosts outnumber forks and the runners must all run at once.
extends_documentation_fragment:
  - gpufleet.preflight.attributes
attributes:
  check_mode:
    support: none
  diff_mode:
    support: none
options:
  state:
    description:
      - V(launched) copies the bundle if it has changed, and starts the host's runner.
      - V(collected), with C(run_once), waits for every node group and shows its rounds.
    type: str
    required: true
    choices: [launched, collected]
  run:
    description: The open run, from M(gpufleet.preflight.run).
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Launch the runners
  gpufleet.preflight.benchmark:
    run: "{{ _preflight_run.preflight_journal }}"
    state: launched
"""

RETURN = r"""
pushed:
  description: Whether the bundle had to be sent.
  returned: when launched
  type: bool
again:
  description: Whether a group lost its leader, and must be launched again.
  returned: when collected
  type: bool
"""
