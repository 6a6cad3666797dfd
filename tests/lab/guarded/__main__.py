"""`make demo-guard`: a NIC dies under a DDP job, and the job finishes on a spare."""

import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

from ..namespaces import LabError
from ..slurm import SlurmLab
from .job import GuardedJob


def demo():
    print(
        "A DDP job trains on three of four Slurm hosts. Once it has saved a checkpoint, rail0 of h2 dies.", flush=True
    )
    with redirect_stdout(None), SlurmLab(4) as lab:
        job = GuardedJob.submit(lab, "--min-good 3", env="TRAIN_TIMEOUT_S=10")
        job.wait_for(lambda: job.output)
        with subprocess.Popen(["tail", "--lines=+1", "--follow", job.output_file]) as showing:
            try:
                job.wait_until_it_trains()
                lab.fabric.drop("h2", "rail0")
                job.wait_until_it_trains(attempt=2)
                job.let_finish()
                code = job.exit_code()
                job.in_slurm()
            finally:
                showing.terminate()
        hosts = [attempt["hosts"] for attempt in job.attempts]
        shutil.copytree(job.folder / "reports", "reports", ignore=shutil.ignore_patterns("latest"), dirs_exist_ok=True)
    print(f"The lab is gone. A copy of the timeline is in {Path('reports/guard.html').absolute()}.")
    return (code, hosts) != (0, [["h1", "h2", "h3"], ["h1", "h4", "h3"]])


try:
    sys.exit(demo())
except LabError as error:
    sys.exit(str(error))
