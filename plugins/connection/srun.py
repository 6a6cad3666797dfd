# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: srun
short_description: Run tasks as steps of a Slurm job
version_added: 0.1.0
author: gpufleet (@gpufleet)
description:
  - Runs each command as one step on one node of a running job, so it needs no SSH, and sees the job's own limits.
  - The P(gpufleet.preflight.slurm#inventory) inventory chooses it inside an allocation.
  - Each step asks for all the GPUs that the job holds on its node, however the job asked for them.
  - It cannot answer a password prompt of C(become).
extends_documentation_fragment: ansible.builtin.connection_pipelining
options:
  job_id:
    description: The job.
    type: str
    env: [{name: SLURM_JOB_ID}]
    vars: [{name: slurm_job_id}]
  node:
    description: Slurm's name for the host.
    type: str
    vars: [{name: inventory_hostname}, {name: slurm_node}]
  step_flags:
    description:
      - The arguments with which C(srun) gets the job's GPUs on this node, and its component of a heterogeneous job.
      - The inventory sets them. Otherwise Slurm is asked in each task.
    type: list
    elements: str
    vars: [{name: slurm_step_flags}]
    version_added: 0.4.0
  srun_args:
    description: More arguments for C(srun). Any that name GPUs, such as C(--gpus-per-node=8), replace our C(--gres).
    type: str
    default: ""
    vars: [{name: ansible_srun_args}]
"""

import os
import re
import shlex
from collections.abc import Sequence
from functools import cache

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._core.errors import PreflightError
from ..module_utils._core.slurm_variables import JOB_LAYOUT
from ..plugin_utils._command_connection import CommandConnection
from ..plugin_utils._schedulers.slurm.steps import shares_of, step_flags

_NAMES_GPUS = re.compile(r"--gres(=|$)|--gpus|--tres-per|-G")
_ONE_TASK = ("--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--overlap", "--cpu-bind=none", "--mpi=none")


class Connection(CommandConnection):
    transport = "gpufleet.preflight.srun"
    failure = "srun started no step"

    def step_command(self, command: Sequence[str]) -> list[str]:
        """The local command that runs this one in the foreground of a step."""
        if not self.get_option("job_id"):
            raise AnsibleConnectionFailure("srun needs a job: run inside an allocation, or set slurm_job_id.")
        place = (f"--jobid={self.get_option('job_id')}", f"--nodelist={self.get_option('node')}")
        unset = (f"--unset={name}" for name in JOB_LAYOUT if name in os.environ)
        return ["env", *unset, "srun", *place, *_ONE_TASK, "--job-name=preflight", "--quiet", *self._flags(), *command]

    def _flags(self) -> list[str]:
        ours, users = self.get_option("step_flags"), shlex.split(self.get_option("srun_args"))
        if ours is None:
            ours = _flags_from_slurm(self.get_option("job_id"), self.get_option("node"))
        if any(_NAMES_GPUS.match(flag) for flag in users):  # srun refuses two ways of asking for them
            ours = [flag for flag in ours if not _NAMES_GPUS.match(flag)]
        return [*ours, *users]

    def shell_command(self, script: str) -> list[str]:
        return self.step_command(["/bin/sh", "-c", script])


@cache
def _flags_from_slurm(job: str, node: str) -> list[str]:
    try:
        shares = shares_of(job)
    except PreflightError as error:
        raise AnsibleConnectionFailure(str(error)) from None
    if node not in shares:
        raise AnsibleConnectionFailure(f"Slurm job {job} has no node {node}. Set slurm_node to the host's NodeName.")
    return step_flags([shares[node]])
