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
  srun_args:
    description: More arguments for C(srun), such as C(--gpus-per-node=8).
    type: str
    default: ""
    vars: [{name: ansible_srun_args}]
"""

import os
import shlex
from collections.abc import Sequence

from ansible.errors import AnsibleConnectionFailure

from ..plugin_utils._command_connection import CommandConnection

# srun would take the job's layout of tasks from these, and give our one task a part of the node, or label its output.
_PER_TASK = (
    "SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_GPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_NTASKS_PER_GPU",
    "SLURM_GPUS", "SLURM_GPU_BIND", "SLURM_DISTRIBUTION", "SLURM_HOSTFILE", "SLURM_EXACT", "SLURM_LABELIO",
)  # fmt: skip
_ONE_TASK = ("--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--overlap", "--cpu-bind=none", "--mpi=none")


class Connection(CommandConnection):
    transport = "gpufleet.preflight.srun"
    failure = "srun started no step"

    def step_command(self, command: Sequence[str]) -> list[str]:
        """The local command that runs this one in the foreground of a step."""
        if not self.get_option("job_id"):
            raise AnsibleConnectionFailure("srun needs a job: run inside an allocation, or set slurm_job_id.")
        place = (f"--jobid={self.get_option('job_id')}", f"--nodelist={self.get_option('node')}")
        unset = (f"--unset={name}" for name in _PER_TASK if name in os.environ)
        extra = shlex.split(self.get_option("srun_args"))
        return ["env", *unset, "srun", *place, *_ONE_TASK, "--job-name=preflight", "--quiet", *extra, *command]

    def shell_command(self, script: str) -> list[str]:
        return self.step_command(["/bin/sh", "-c", script])
