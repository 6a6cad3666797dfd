"""A small model and its data, the same on every rank."""

from __future__ import annotations

import copy
import math
from collections import Counter

import torch
from torch import nn

from .harness import ELEMENT_BYTES, Rank

MICRO_BATCHES = 2
_LAYERS = 4
_ROWS = 16
_KINDS_OF_BATCH = 16  # ranks share them, so that the reference costs the same at any size


class Training:
    def __init__(self, rank: Rank, size_bytes: int) -> None:
        self._rank = rank
        self._width = max(16, math.isqrt(size_bytes // ELEMENT_BYTES // _LAYERS))
        torch.manual_seed(0)
        layers = (layer for __ in range(_LAYERS) for layer in (nn.Linear(self._width, self._width), nn.Tanh()))
        self._untrained = nn.Sequential(*layers).to(rank.device)
        self.size_bytes = sum(parameter.nbytes for parameter in self._untrained.parameters())
        self.batches = self._batches(rank.rank % _KINDS_OF_BATCH)
        self.learning_rate = min(0.05, 10 / self._width)  # the loss sums over the width, and would diverge

    def new_model(self) -> nn.Module:
        return copy.deepcopy(self._untrained)

    def _batches(self, kind: int) -> torch.Tensor:
        generator = torch.Generator().manual_seed(kind)
        return torch.randn(MICRO_BATCHES, _ROWS, self._width, generator=generator).to(self._rank.device)

    @staticmethod
    def loss(model: nn.Module, batch: torch.Tensor) -> torch.Tensor:
        error: torch.Tensor = model(batch) - 0.5
        return error.square().sum(1).mean() / MICRO_BATCHES

    def backward(self, model: nn.Module) -> None:
        for batch in self.batches:
            self.loss(model, batch).backward()

    def reference(self) -> torch.Tensor:
        """The mean gradient over all ranks' data, computed by this process alone."""
        model = self.new_model()
        for kind, ranks in Counter(other % _KINDS_OF_BATCH for other in range(self._rank.size)).items():
            for batch in self._batches(kind):
                (self.loss(model, batch) * ranks / self._rank.size).backward()
        return gradients(model)


def gradients(model: nn.Module) -> torch.Tensor:
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters() if parameter.grad is not None])
