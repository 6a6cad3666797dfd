"""Tries the stand-in without the product: forks some ranks, which run and verify each collective over loopback.

Run it with the stand-in's python.
"""

import argparse
import faulthandler
import os
import sys
import tempfile
import time
import traceback

import torch
import torch.distributed as dist

SIZES = (1, 1000, 100_003, 1_000_001)  # elements: odd ones, from one line of LL to several chunks of Simple
DEADLINE_S = 120


def check_collectives(rank, ranks, size):
    base = (torch.arange(size, device="cuda") % 251).float()
    total = base * ranks + sum(range(ranks))
    last = ranks - 1

    def after(collective, *args):
        mine = base + rank
        collective(mine, *args)
        return mine

    assert torch.equal(after(dist.all_reduce), total)
    assert torch.equal(after(dist.all_reduce, dist.ReduceOp.MAX), base + last)
    assert torch.equal(after(dist.broadcast, last), base + last)
    assert torch.equal(after(dist.reduce, last), total) or rank != last

    gathered = torch.empty(ranks * size, device="cuda")
    dist.all_gather_single(gathered, base + rank)
    assert torch.equal(gathered, torch.cat([base + other for other in range(ranks)]))
    assert torch.equal(after(dist.reduce_scatter_single, gathered), (base + rank) * ranks)

    exchanged = torch.empty_like(gathered)
    dist.all_to_all_single(exchanged, gathered + 10 * rank)
    assert torch.equal(exchanged, torch.cat([base + rank + 10 * other for other in range(ranks)]))

    if ranks > 1:
        previous, following = (rank - 1) % ranks, (rank + 1) % ranks
        received = torch.empty_like(base)
        transfers = [dist.P2POp(dist.isend, base + rank, following), dist.P2POp(dist.irecv, received, previous)]
        for request in dist.batch_isend_irecv(transfers):
            request.wait()
        assert torch.equal(received, base + previous)


def run_rank(rank, ranks, per_host, folder):
    started = time.monotonic()

    def say(what):
        if rank == 0:
            print(f"{time.monotonic() - started:5.2f} s  {what}", flush=True)

    faulthandler.enable()
    faulthandler.dump_traceback_later(DEADLINE_S, exit=True)
    os.environ.update(
        STANDIN_GPUS=",".join(f"0000:{0x17 + index:02x}:00.0" for index in range(per_host)),
        NCCL_HOSTID=f"host{rank // per_host}",
        NCCL_SOCKET_IFNAME="lo",
        NCCL_IB_DISABLE="1",
    )
    device = torch.device("cuda", rank % per_host)
    torch.set_num_threads(1)
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", f"file://{folder}/store", rank=rank, world_size=ranks, device_id=device)
    say("connected")
    for size in SIZES:
        check_collectives(rank, ranks, size)
        say(f"verified with {size} elements")
    dist.destroy_process_group()
    say("closed")


def fork_rank(*args):
    if child := os.fork():
        return child
    try:
        run_rank(*args)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", type=int, nargs="?", default=3)
    parser.add_argument("gpus", type=int, nargs="?", default=1, help="on each host")
    given = parser.parse_args()
    ranks = given.hosts * given.gpus
    with tempfile.TemporaryDirectory() as folder:
        children = [fork_rank(rank, ranks, given.gpus, folder) for rank in range(ranks)]
        failed = [rank for rank, child in enumerate(children) if os.waitpid(child, 0)[1]]
    if failed:
        sys.exit(f"These ranks failed: {failed}")


if __name__ == "__main__":
    main()
