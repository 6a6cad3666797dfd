from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  action:
    description: Has an action plugin, so that its options are read on the controller.
    support: full
  check_mode:
    description: Can run in check mode, and change nothing.
  diff_mode:
    description: Can show what it changes.
"""
