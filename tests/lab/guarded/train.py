"""A small DDP job that resumes from its checkpoint, and knows nothing of the guard.

It trains until the file `finish` exists. The file `fault` holds a line of Python that each rank runs before each step.
"""

import json
import os
import signal
import socket
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

CHECKPOINT = Path("checkpoint.pt")
WIDTH = int(os.environ.get("TRAIN_WIDTH", "64"))
BATCH = int(os.environ.get("TRAIN_BATCH", "8"))
PAUSE_S = float(os.environ.get("TRAIN_PAUSE_S", "0.1"))
IS_QUIET = "TRAIN_QUIETLY" in os.environ
signals = []


def save(model, step):
    torch.save({"model": model.state_dict(), "step": step}, "checkpoint.new")
    os.replace("checkpoint.new", CHECKPOINT)


def save_slowly_and_exit():
    time.sleep(3)
    Path(f"saved-{host}").write_text(" ".join(signals))
    print(f"{host} has saved")
    os._exit(7)


torch.set_num_threads(1)
dist.init_process_group("gloo", timeout=timedelta(seconds=float(os.environ.get("TRAIN_TIMEOUT_S", "15"))))
host, rank = socket.gethostname(), dist.get_rank()
if "TRAIN_SAVES_ON_SIGNAL" in os.environ:
    signal.signal(signal.SIGTERM, lambda *__: signals.append("TERM"))
model, step = torch.nn.Linear(WIDTH, WIDTH), 0
if CHECKPOINT.exists():
    saved = torch.load(CHECKPOINT)
    model.load_state_dict(saved["model"])
    step = saved["step"]
parallel = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
with open("starts.jsonl", "a") as starts:
    env = {name: os.environ.get(name) for name in ("GLOO_SOCKET_IFNAME", "SLURM_GPUS_ON_NODE", "PREFLIGHT_GUARD")}
    starts.write(json.dumps({"host": host, "rank": rank, "step": step, **env}) + "\n")

while True:
    if Path("fault").exists():
        exec(Path("fault").read_text())
    optimizer.zero_grad()
    parallel(torch.randn(BATCH, WIDTH)).square().mean().backward()
    optimizer.step()
    step += 1
    wishes = torch.tensor([Path("finish").exists(), len(signals)])
    dist.all_reduce(wishes)
    if wishes[1]:
        save_slowly_and_exit()
    if rank == 0 and step % 5 == 0:
        save(model, step)
        Path("step").write_text(str(step))
    if rank == 0 and step % 20 == 0 and not IS_QUIET:
        print(f"step {step}")
    if wishes[0]:
        break
    time.sleep(PAUSE_S)
if rank == 0:
    print(f"finished at step {step}")
dist.destroy_process_group()
