"""A few steps of a small transformer under DistributedDataParallel. Rank 0 prints the tokens a second of one rank."""

import os
import statistics
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

WARM_UP_STEPS, TIMED_STEPS = 2, 7


def main() -> None:
    on_gpu = torch.cuda.is_available()
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpu else torch.device("cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpu else "gloo")

    width, layers, batch, length = (2048, 8, 8, 1024) if on_gpu else (256, 2, 1, 16)
    layer = torch.nn.TransformerEncoderLayer(width, width // 64, 4 * width, dropout=0, batch_first=True)
    model = DistributedDataParallel(torch.nn.TransformerEncoder(layer, layers).to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    tokens = torch.randn(batch, length, width, device=device)

    times_s = []
    for __ in range(WARM_UP_STEPS + TIMED_STEPS):
        started = time.perf_counter()
        with torch.autocast(device.type, torch.bfloat16, enabled=on_gpu):
            loss = (model(tokens) - tokens).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if not loss.isfinite().item():  # which also waits for the GPU
            raise SystemExit("the loss is not finite")
        times_s.append(time.perf_counter() - started)

    if dist.get_rank() == 0:
        print(f"{batch * length / statistics.median(times_s[WARM_UP_STEPS:]):.1f} tokens/s", flush=True)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
