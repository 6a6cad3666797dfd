"""Real jobs that fail, and the logs that they leave."""

import subprocess
import time
from pathlib import Path

from ..fabric import RAILS
from ..playbook import DEADLINE_S, user_environment
from . import PYTHON

GPUS = 2
_JOB = Path(__file__).with_name("training_job.py")
_QUICK_TO_GIVE_UP = {
    "NCCL_IB_TIMEOUT": "16",
    "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "1000",
    "TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC": "30",
}


def run_failing_job(lab, fault, rank, logs, **env):
    """`nic` drops the rails of that rank's host. Each host writes a log, and each rank may write a dump."""
    logs.mkdir()
    under_way = logs.with_suffix(".under-way")
    env = {"NCCL_SOCKET_IFNAME": "=mgmt", "TORCH_FR_DUMP_TEMP_FILE": f"{logs}/trace_", **_QUICK_TO_GIVE_UP, **env}
    torchrun = [PYTHON, "-m", "torch.distributed.run", f"--nnodes={len(lab.names)}", f"--nproc-per-node={GPUS}"]
    agents = []
    for number, host in enumerate(lab.hosts.values()):
        place = [f"--master-addr={lab.names[0]}", f"--node-rank={number}"]
        with (logs / f"job-{number}.out").open("w") as log:
            command = [*host.enter(), *torchrun, *place, _JOB, fault, str(rank), under_way]
            agents.append(subprocess.Popen(command, env=user_environment(**env), stdout=log, stderr=log))
    deadline = time.monotonic() + DEADLINE_S
    while not under_way.exists() and agents[0].poll() is None and time.monotonic() < deadline:
        time.sleep(0.1)
    for rail in RAILS if fault == "nic" else ():
        lab.fabric.drop(lab.names[rank // GPUS], rail)
    codes = [agent.wait(DEADLINE_S) for agent in agents]
    lab.fabric.mend()
    return codes
