"""A job of all-reduces under torchrun, in which one rank can `hang`, `crash` or be `killed`."""

import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

STEPS, FAULTY_STEP = 400, 4
fault, culprit, under_way = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl", timeout=timedelta(seconds=20))
gradients = torch.ones(2**16, device="cuda")
for step in range(STEPS):
    if step == FAULTY_STEP and dist.get_rank() == culprit:
        under_way.touch()
        if fault == "hang":
            time.sleep(120)
        elif fault == "crash":
            raise RuntimeError("the data loader failed")
        elif fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
    dist.all_reduce(gradients, dist.ReduceOp.MAX)
    torch.cuda.synchronize()
