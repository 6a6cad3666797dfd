# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: kubectl
short_description: Run a preflight's steps in its pod on a node
version_added: 0.2.0
author: gpufleet (@gpufleet)
description:
  - Runs each command with C(kubectl exec), under kubectl's own configuration.
  - The P(gpufleet.preflight.kubernetes#inventory) inventory chooses it. The C(gpufleet.preflight.preflight) role starts
    the pods and names them to it, so other tasks cannot use it.
extends_documentation_fragment: ansible.builtin.connection_pipelining
options:
  pod:
    description: The pod, which the role sets.
    type: str
  namespace:
    description: Its namespace, which the role sets.
    type: str
"""

from ansible.errors import AnsibleConnectionFailure

from ..plugin_utils._command_connection import CommandConnection
from ..plugin_utils._schedulers.kubernetes.manifest import HEARD_FILE
from ..plugin_utils._schedulers.kubernetes.nodes import CONNECTION


class Connection(CommandConnection):
    transport = CONNECTION
    failure = "kubectl cannot reach its pod"

    def shell_command(self, script: str) -> list[str]:
        if not self.get_option("pod"):
            raise AnsibleConnectionFailure("a node has a pod only within the role gpufleet.preflight.preflight.")
        place = (f"--namespace={self.get_option('namespace')}", self.get_option("pod"))
        return ["kubectl", "exec", "--stdin", *place, "--", "/bin/sh", "-c", f"true > {HEARD_FILE}; {script}"]
