"""The command that tests the leads, with the scheduler and the settings of the job's own run."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ...module_utils._core.report import Report
from .._controller.afterwards.recheck import PARTNERS
from .._controller.run.next_steps import Commands


def recheck_command(
    commands: Commands, suspects: Sequence[str], run: Path, report: Report, *, has_inventory: bool
) -> str:
    """A recheck takes the run's settings, and its good hosts as partners."""
    if not has_inventory and not report.run.scheduler:
        commands = _with_flags(commands, "-i", ",".join([*report.hosts, ""]))
    return commands.line("recheck", suspects, report=str(run))


def slurm_command(commands: Commands, hosts: Sequence[str], inventory: Path) -> str:
    """For hosts that no stored run has tested. `inventory` stands for the allocation."""
    allocation = shlex.join(["salloc", "--exclusive", f"--nodes={len(hosts)}", f"--nodelist={','.join(hosts)}"])
    return f"{allocation} {_with_flags(commands, '-i', str(inventory)).line('preflight')}"


def ssh_command(commands: Commands, hosts: Sequence[str], *, has_inventory: bool) -> str:
    listed = ",".join(hosts)
    if has_inventory:
        return _with_flags(commands, "--limit", listed).line("preflight")
    return _with_flags(commands, "-i", f"{listed},").line("preflight")


def with_partners(suspects: Sequence[str], others: Iterable[str]) -> list[str]:
    partners = [name for name in dict.fromkeys(others) if name not in suspects]
    return [*suspects, *partners[:PARTNERS]]


def _with_flags(commands: Commands, *flags: str) -> Commands:
    return replace(commands, flags=(*commands.flags, *flags))
