"""Where the loop and the hosts find the files of one attempt."""

from __future__ import annotations

from pathlib import Path

from .orders import Orders


class AttemptFiles:
    def __init__(self, orders: Orders, number: int) -> None:
        self.name = f"attempt-{number}"
        self.notes = orders.work_folder / self.name  # it exists while the attempt runs
        self.evidence = orders.folder / self.name
        self.dumps = self.evidence / "dumps"
        self.ras_report = self.evidence / "ncclras.txt"
        self.srun_log = self.evidence / "srun.txt"

    def seat(self, host: str) -> Path:
        """From the loop: the host's rank, and the facts and rails with which it was tested."""
        return self.notes / f"{host}.seat"

    def door(self, host: str) -> Path:
        """From the host: the port on which its task listens, and one that is free for the job."""
        return self.notes / f"{host}.door"

    def log(self, host: str) -> Path:
        return self.evidence / f"{host}.log"
