# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: kubernetes
short_description: The nodes of a Kubernetes cluster
version_added: 0.2.0
author: gpufleet (@gpufleet)
description:
  - Reads a YAML file, and asks C(kubectl), under its own configuration.
  - Makes the groups C(kubernetes_nodes) and C(label_KEY_VALUE).
  - Sets C(kubernetes_labels), and from the labels of the topology C(preflight_switch) and C(preflight_block).
  - A node that is not ready or is cordoned gets C(preflight_unavailable), so that it is reported and not contacted.
  - A run on these hosts needs C(preflight_pod_template).
extends_documentation_fragment: ansible.builtin.constructed
options:
  plugin:
    description: Names this plugin.
    type: str
    required: true
    choices: [gpufleet.preflight.kubernetes]
  selector:
    description: A label selector, such as C(nvidia.com/gpu.present=true). Unless set, all nodes.
    type: str
    default: ""
  switch_label:
    description: The label that names a node's leaf switch. Unless set, that of Topograph, GKE, EKS or OKE.
    type: str
"""

EXAMPLES = r"""
plugin: gpufleet.preflight.kubernetes
selector: nvidia.com/gpu.present=true
compose:
  preflight_group: kubernetes_labels['node.kubernetes.io/instance-type']
"""

from ..module_utils._core.records import Json
from ..plugin_utils._inventory import SchedulersInventory
from ..plugin_utils._schedulers.kubernetes.nodes import GROUP, host_variables, select


class InventoryModule(SchedulersInventory):
    NAME = "gpufleet.preflight.kubernetes"

    def hosts(self) -> dict[str, Json]:
        nodes = select([self.get_option("selector")])
        return {name: host_variables(node, self.get_option("switch_label")) for name, node in nodes.items()}

    def groups_of(self, variables: Json) -> list[str]:
        labels = variables["kubernetes_labels"].items()
        return [GROUP, *(f"label_{key}_{value}" for key, value in labels if key != "kubernetes.io/hostname")]
