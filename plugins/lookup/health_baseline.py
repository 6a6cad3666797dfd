# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# ruff: noqa: E402
from __future__ import annotations

DOCUMENTATION = r"""
name: health_baseline
short_description: The part of a stored run that one node's health check needs
version_added: 0.4.0
author: gpufleet (@gpufleet)
description:
  - Reads a stored run on the controller. It takes the host, a few good hosts of its group, and their settings.
  - C(preflight.pyz health --baseline) takes the result, written as JSON, in place of the whole run.
options:
  _terms:
    description: The run's folder or C(report.json), and then the host's name.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Give each node its baseline
  ansible.builtin.copy:
    content: "{{ lookup('gpufleet.preflight.health_baseline', 'reports/latest', inventory_hostname) | to_json }}"
    dest: /etc/preflight-baseline.json
    mode: "0600"
"""

RETURN = r"""
_raw:
  description: The part of the run.
  type: list
  elements: dict
"""

from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..plugin_utils._health.baseline import read_excerpt


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **kwargs: Any) -> list[Json]:
        run, host = map(str, terms)
        try:
            return [read_excerpt(run, [host])]
        except PreflightError as error:
            raise AnsibleLookupError(str(error)) from None
