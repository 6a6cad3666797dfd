#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: payload
short_description: Write the bundle, preflight.pyz, for srun, torchrun or mpirun
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - Writes, on the controller, a Python archive that runs the whole preflight with no Ansible. See its C(--help).
  - The archive carries C(preflight_payloads), with the files that they push.
extends_documentation_fragment:
  - gpufleet.preflight.attributes
attributes:
  check_mode:
    support: full
  diff_mode:
    support: none
options:
  dest:
    description: The file to write.
    type: str
    default: preflight.pyz
"""

EXAMPLES = r"""
- name: Write the bundle, preflight.pyz, for srun, torchrun or mpirun
  gpufleet.preflight.payload:
    dest: /shared/preflight.pyz
"""

RETURN = r"""
dest:
  description: The file's full path.
  returned: success
  type: str
"""
