"""Makes one host's torch misbehave, for faults that no switch can cause. See `faulty_torch` in lab/faults.py."""

import itertools
import os
import signal
import sys
import time


def _spoil_one_product(torch):
    """Later than any test but a soak gets."""
    real, numbers = torch.mm, itertools.count()

    def mm(*factors, **options):
        product = real(*factors, **options)
        product[3, 5] += next(numbers) == 1500
        return product

    torch.mm = mm


def _spoil_streams(dist):
    """What it sends in one direction alone, which a pair does only in a turn."""
    real = dist.batch_isend_irecv

    def batch_isend_irecv(messages):
        if all(message.op is dist.isend for message in messages):
            messages[0].tensor[12345] = -1
        return real(messages)

    dist.batch_isend_irecv = batch_isend_irecv


def _spoil_torch():
    dist = sys.modules.get("torch.distributed")
    if dist is None:
        return
    fault, real = os.environ["LAB_TORCH_FAULT"], dist.all_reduce
    if fault == "nccl":  # this CPU build claims an NCCL, of the version in LAB_NCCL
        dist.is_nccl_available = lambda: True
        sys.modules["torch.cuda.nccl"].version = lambda: (2, int(os.environ["LAB_NCCL"]), 0)

    if fault == "one wrong product":
        _spoil_one_product(sys.modules["torch"])
    if fault == "wrong in a stream":
        _spoil_streams(dist)

    def all_reduce(tensor, *arguments, **options):
        if tensor.numel() * tensor.element_size() >= 1024 * 1024:  # spares the trials' own handshakes
            if fault == "slow":
                time.sleep(0.3)
            elif fault == "hang":
                os.kill(os.getpid(), signal.SIGSTOP)
            elif fault == "crash":
                os.kill(os.getpid(), signal.SIGSEGV)
            elif fault == "wrong":
                tensor[12345] += 1
        return real(tensor, *arguments, **options)

    dist.all_reduce = all_reduce


os.register_at_fork(after_in_child=_spoil_torch)
