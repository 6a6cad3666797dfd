from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  run:
    description:
      - The open run that this task is a step of, from M(gpufleet.preflight.run).
      - The other options then come from the run's C(preflight_*) variables, and the result goes into its report.
    type: str
"""
