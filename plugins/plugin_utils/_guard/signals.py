"""The signals by which Slurm, or a user, speaks to a job."""

from __future__ import annotations

import signal

# scancel, pre-emption and the time limit send SIGTERM.
ENDING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
# sbatch --signal usually asks for one of these, shortly before the time limit. The job may also go on after it.
WARNING = (signal.SIGUSR1, signal.SIGUSR2)
PASSED_ON = (*ENDING, *WARNING)


def name_of(number: int) -> str:
    if number in set(signal.Signals):
        return signal.Signals(number).name
    return f"signal {number}"
