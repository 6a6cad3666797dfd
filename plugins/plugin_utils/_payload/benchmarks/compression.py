"""Deep gradient compression: send each layer's largest values, with momentum correction and error feedback."""

from __future__ import annotations

import math
from typing import cast

import torch
import torch.distributed as dist

from ....module_utils._core.records import Json
from .harness import Operation, Rank, repeated, verify
from .line import WrongValuesError
from .training import Training

_MOMENTUM = 0.5
_STEPS_VERIFIED = 8


class _Layer:
    def __init__(self, parameter: torch.Tensor, ranks: int, density: float) -> None:
        self.parameter, self._count = parameter, math.ceil(parameter.numel() * density)
        self.velocity, self.residual = (parameter.new_zeros(parameter.numel()) for __ in range(2))
        self.offered = torch.zeros_like(self.residual)  # all that ever entered the residual
        self.applied = torch.zeros_like(self.residual)  # all that ever arrived, from every rank
        self._received = list(torch.empty(ranks, 2, self._count, dtype=torch.int32, device=parameter.device))
        self.bytes_sent = (ranks - 1) * self._received[0].nbytes

    def synchronise(self) -> None:
        gradient = cast(torch.Tensor, self.parameter.grad).view(-1)
        self.velocity.mul_(_MOMENTUM).add_(gradient)
        self.residual += self.velocity
        self.offered += self.velocity
        largest = self.residual.abs().topk(self._count, sorted=False).indices
        dist.all_gather(self._received, torch.stack([largest.int(), self.residual[largest].view(torch.int32)]))
        self.residual[largest] = self.velocity[largest] = 0
        gradient.zero_()
        for positions, values in self._received:  # rank by rank, so that all replicas round alike
            gradient[positions.long()] += values.view(torch.float32)
        self.applied += gradient
        gradient /= len(self._received)


def measure(rank: Rank, training: Training) -> Json:
    model = training.new_model()
    layers = [_Layer(parameter, rank.size, rank.options.get("density", 0.01)) for parameter in model.parameters()]
    optimizer = torch.optim.SGD(model.parameters(), lr=training.learning_rate)

    def step() -> None:
        optimizer.zero_grad()
        training.backward(model)
        for layer in layers:
            layer.synchronise()
        optimizer.step()

    def total_loss() -> float:
        loss = training.loss(model, training.batches.flatten(0, 1)).detach()
        dist.all_reduce(loss)
        return float(loss)

    before = total_loss()
    for __ in range(_STEPS_VERIFIED):
        rank.begin_first_operation()
        step()
    _verify(layers, before, total_loss())
    time_s = rank.time(Operation(training.size_bytes, repeated(step)))
    return {"time_s": time_s, "bytes_sent": sum(layer.bytes_sent for layer in layers)}


def _verify(layers: list[_Layer], loss_before: float, loss_after: float) -> None:
    mine = torch.cat([layer.parameter.detach().flatten() for layer in layers])
    first = mine.clone()
    dist.broadcast(first, 0)
    verify(mine, first)
    sent = torch.cat([layer.offered - layer.residual for layer in layers])
    dist.all_reduce(sent)
    lost = float((sent - torch.cat([layer.applied for layer in layers])).norm() / sent.norm())
    if math.isnan(lost) or lost >= 1e-3:
        raise WrongValuesError(f"compression lost {lost:.1%} of the gradient")
    if not loss_after < loss_before:
        raise WrongValuesError(f"under compression the loss went from {loss_before:g} to {loss_after:g}")
