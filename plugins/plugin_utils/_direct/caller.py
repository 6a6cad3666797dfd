"""What a direct launch shares with the program that started it, such as the guard of a job."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Caller:
    on_refusal: Callable[[str], None]  # in each task that ends with no verdict; it gets the reason
    on_report: Callable[[Path], None] = lambda folder: None  # in the coordinator, once the last report is written
    lost: Mapping[str, str] = field(default_factory=dict)  # hosts that have no task but belong in the report, with why
    drains: bool = False  # whether the coordinator taints the bad nodes, in the pods of a job
    is_an_operator: bool = False  # who is then told the next command; a guard takes the next step itself
