"""The command that tests the leads, with the scheduler and the settings of the job's own run."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...module_utils._core.report import Report

_PARTNERS = 2  # without two other hosts, no fault can be pinned on one
_PLAYBOOK = "gpufleet.preflight."


def recheck_command(
    suspects: Sequence[str], report: Report, run: Path, reports: Path, inventories: Sequence[str]
) -> str:
    """A recheck takes the run's settings, and its good hosts as partners."""
    if not inventories and not report.run.scheduler:
        inventories = [",".join([*report.hosts, ""])]
    variables = {"nodes": ",".join(suspects), "report": str(run), "report_dir": str(reports)}
    return shlex.join(["ansible-playbook", f"{_PLAYBOOK}recheck", *_sources(inventories), *_variables(variables)])


def slurm_command(hosts: Sequence[str], inventory: Path, reports: Path) -> str:
    """For hosts that no stored run has tested. `inventory` stands for the allocation."""
    allocation = ["salloc", "--exclusive", f"--nodes={len(hosts)}", f"--nodelist={','.join(hosts)}"]
    return shlex.join([*allocation, *_first_run(reports), "-i", str(inventory)])


def ssh_command(hosts: Sequence[str], inventories: Sequence[str], reports: Path) -> str:
    listed = ",".join(hosts)
    choice = [*_sources(inventories), "--limit", listed] if inventories else ["-i", f"{listed},"]
    return shlex.join([*_first_run(reports), *choice])


def with_partners(suspects: Sequence[str], others: Iterable[str]) -> list[str]:
    partners = [name for name in dict.fromkeys(others) if name not in suspects]
    return [*suspects, *partners[:_PARTNERS]]


def _first_run(reports: Path) -> list[str]:
    is_the_default = reports == Path("reports").absolute()
    variables = {} if is_the_default else {"report_dir": str(reports)}
    return ["ansible-playbook", f"{_PLAYBOOK}preflight", *_variables(variables)]


def _sources(inventories: Sequence[str]) -> list[str]:
    return [word for source in inventories for word in ("-i", source)]


def _variables(values: dict[str, str]) -> list[str]:
    """Ansible splits each -e at its spaces again."""
    words = []
    for name, value in values.items():
        words += ["-e", f'preflight_{name}="{value}"' if " " in value or "'" in value else f"preflight_{name}={value}"]
    return words
