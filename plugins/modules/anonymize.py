#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: anonymize
short_description: Make a copy of a stored run that can be shared
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - Writes a copy of a stored run in which host names, domains, addresses, serial numbers, switch names and user names
    are replaced, an archive of that copy, and a key from the old names to the new.
  - They go in C(anonymized), beside the run or in C(preflight_report_dir). No host is contacted, and the original stays
    as it is.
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
- name: Make a copy of the latest run for a bug report
  gpufleet.preflight.anonymize:
    report: reports/latest
"""

RETURN = r"""
archive:
  description: The C(.tar.gz) file to send.
  returned: success
  type: str
folder:
  description: The same files, unpacked.
  returned: success
  type: str
key:
  description: The JSON file of old and new names, which only its owner can read. It is not in the archive.
  returned: success
  type: str
left_out:
  description: The files of the original that the copy lacks.
  returned: success
  type: list
  elements: str
"""
