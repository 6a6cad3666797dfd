# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: slurm
short_description: The nodes of a Slurm allocation, partition, reservation or hostlist
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - Reads a YAML file, and asks C(sinfo) and C(scontrol). With no choice made, it takes the current
    allocation. Each choice that is given narrows the others.
  - Makes the groups C(partition_NAME) and C(feature_NAME), and sets C(slurm_state), C(slurm_reason),
    C(slurm_partitions), C(slurm_features), C(slurm_job_id) and C(slurm_step_flags).
  - Under C(topology/tree), C(preflight_switch) is the node's leaf, and C(preflight_block) is the switch above that,
    unless all nodes are below the same one. Under C(topology/block), only C(preflight_block) is set.
  - A node that is down or drained gets C(preflight_unavailable), so that it is reported and not waited for.
extends_documentation_fragment: ansible.builtin.constructed
options:
  plugin:
    description: Names this plugin.
    type: str
    required: true
    choices: [gpufleet.preflight.slurm]
  job:
    description: A running job's id.
    type: str
  partition:
    description: One or more partitions.
    type: list
    elements: str
    default: []
  reservation:
    description: A reservation's name.
    type: str
  nodes:
    description: A hostlist, such as C(gpu[01-16]), or a list of them.
    type: raw
  exclude:
    description: A hostlist to leave out, or a list of them.
    type: raw
  test_drained:
    description: Test drained nodes too, over SSH. Without SSH, the C(recheck) playbook tests them.
    type: bool
    default: false
  transport:
    description: V(auto) is V(srun) for a job's nodes, and otherwise V(ssh).
    type: str
    default: auto
    choices: [auto, srun, ssh]
"""

EXAMPLES = r"""
plugin: gpufleet.preflight.slurm
partition: gpu
exclude: gpu[07-08]
compose:
  preflight_group: slurm_features | first
"""

import os

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.records import Json
from ..plugin_utils._inventory import SchedulersInventory
from ..plugin_utils._schedulers.slurm.selection import host_variables, select
from ..plugin_utils._schedulers.slurm.steps import shares_of
from ..plugin_utils._schedulers.slurm.topology import Place, places


class InventoryModule(SchedulersInventory):
    NAME = "gpufleet.preflight.slurm"

    def hosts(self) -> dict[str, Json]:
        choice = {
            "partitions": self.get_option("partition"),
            "reservation": self.get_option("reservation"),
            "nodes": self._hostlist("nodes"),
        }
        if self.get_option("nodes") is not None and not choice["nodes"].strip():
            raise PreflightError("nodes is empty. Leave it out to take all nodes of the job or partition.")
        job, transport = self.get_option("job"), self.get_option("transport")
        if not job and (transport == "srun" or not any(choice.values())):
            job = os.environ.get("SLURM_JOB_ID")
        if transport == "srun" and not job:
            raise PreflightError("the srun transport needs an allocation; run inside one, or set job.")
        shares = shares_of(job) if job else {}
        nodes, place_of = select(**choice, job_nodes=shares, exclude=self._hostlist("exclude")), places()
        options = {"srun": bool(job) and transport != "ssh", "test_drained": self.get_option("test_drained")}
        return {
            node.name: host_variables(node, place_of.get(node.name, Place()), shares.get(node.name), **options)
            for node in nodes
        }

    def _hostlist(self, option: str) -> str:
        value = self.get_option(option) or []
        return ",".join(map(str, value)) if isinstance(value, list) else str(value)

    def groups_of(self, variables: Json) -> list[str]:
        return [f"{kind}_{name}" for kind in ("partition", "feature") for name in variables[f"slurm_{kind}s"]]
