"""Borrowing and rebooting Slurm's nodes."""

from __future__ import annotations

import re
import shutil

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from .. import SLURM
from ..cluster import Activity, Loan, Rebooter, RebootRefusedError
from . import commands, topology
from .allocation import allocate, release
from .commands import slurm
from .states import Slurm

SRUN = "gpufleet.preflight.srun"
_WITH_A_JOB = ("allocated", "mixed", "completing", "draining", "failing")
_NOT_THERE = ("down", "inval", "unknown", "future", "reboot")
_SILENT_OR_REBOOTING = ("*", "@", "^")  # a node that is only switched off to save power is started for a job
# Slurm's words for a request that it has rejected, or that never left this machine.
_REFUSAL = re.compile(r"[Pp]ermission denied|Invalid (?:user id|node name)|\(connect failure\)|RebootProgram isn't")


class SlurmCluster(Slurm):
    def is_installed(self) -> bool:
        return bool(shutil.which("sinfo"))

    def activities(self) -> dict[str, Activity]:
        found = {}
        for name, node in commands.nodes().items():
            is_away = node.state.startswith(_NOT_THERE) or node.state.endswith(_SILENT_OR_REBOOTING)
            trouble = f"Slurm has it {node.state}" if is_away else None
            found[name] = Activity(trouble, node.state.startswith(_WITH_A_JOB), node.reason_time_s)
        return found

    def allows_ssh(self, found_through: str | None) -> bool:
        """A job has limits of its own, so what a job has shown is tested in a job again."""
        return found_through != SLURM

    def blocks(self) -> dict[str, str]:
        return topology.blocks()

    def take(self, loan: Loan, seconds: float) -> dict[str, Json]:
        job = allocate(loan.name, loan.drained, loan.others, seconds)
        variables: dict[str, Json] = {}
        for node in (*loan.drained, *loan.others):
            variables[node] = {"slurm_job_id": job}
            if not loan.over_ssh:
                variables[node].update(ansible_connection=SRUN, slurm_node=node)
        return variables

    def give_back(self, loan: Loan) -> None:
        release(loan.name, loan.drained)

    def nodes_with_jobs(self) -> set[str]:
        return {node for node, activity in self.activities().items() if activity.is_busy}

    def rebooter(self) -> Rebooter | None:
        has_program = re.search(r"^RebootProgram *= *(?!\(null\))\S", slurm("scontrol", "show", "config"), re.MULTILINE)
        return _RebootProgram() if has_program else None


class _RebootProgram:
    def reboot(self, node: str) -> None:
        """With ASAP or a next state, Slurm would lift the drain as soon as the node is back."""
        try:
            slurm("scontrol", "reboot", node)
        except PreflightError as error:
            if _REFUSAL.search(str(error)):
                raise RebootRefusedError(str(error)) from None
            raise

    def booted_s(self, node: str) -> int | None:
        found = re.search(r"\bBootTime=([0-9]+)\s", slurm("scontrol", "show", "node", node))
        return int(found[1]) if found else None
