"""What the guard tells the steps that it starts.

It travels in the environment, because the command may hold secrets and Slurm's accounting stores a step's arguments.
"""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...module_utils._core.errors import PreflightError
from ...module_utils._core.records import Json, from_json
from ...module_utils._core.secrecy import secret_values
from ...module_utils._core.settings import Settings, split_settings, whole_settings

VARIABLE = "PREFLIGHT_GUARD"
# The roles of the steps, which follow the word `guard-step` on the bundle's command line.
TEST, ATTEMPT, STANDBY = "test", "attempt", "standby"


@dataclass(frozen=True)
class Orders:
    command: tuple[str, ...]
    values: Json  # the checked settings
    stall_s: float
    job: str
    job_folder: str
    secret: str
    slurm_env: Json  # the job's own SLURM_* variables, which a step overwrites
    output_file: str  # where a standby writes once it has taken over
    term: int = 1  # it grows each time that a standby takes over

    @cached_property
    def settings(self) -> Settings:
        return whole_settings(*split_settings(self.values))

    @cached_property
    def secrets(self) -> set[str]:
        """All that must not be written to the report folder."""
        return secret_values([list(self.command), self.values, dict(os.environ)])

    @property
    def folder(self) -> Path:
        return Path(self.job_folder)

    @property
    def work_folder(self) -> Path:
        """It is private, and is removed at the end."""
        return self.folder / ".work"

    def open_output(self) -> int:
        return os.open(self.output_file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def as_environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps({name: getattr(self, name) for name in self.__dataclass_fields__})}

    @classmethod
    def from_environment(cls) -> Orders:
        """The variable is removed, so that the user's command does not inherit it."""
        if VARIABLE not in os.environ:
            raise PreflightError("only the guard of a job starts this command.")
        return from_json(cls, json.loads(os.environ.pop(VARIABLE)))
