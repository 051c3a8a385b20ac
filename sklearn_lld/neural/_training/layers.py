"""Layers that spare torch's global generator, and their weights as plain arrays."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class ZeroStart(nn.Module):
    """Starts a layer at zero; torch's own start draws from the global generator."""

    def reset_parameters(self) -> None:
        for weight in self.float().parameters():
            nn.init.zeros_(weight)

    def randomize(self, generator: torch.Generator) -> nn.Module:
        limit = self.get_parameter("weight")[0].numel() ** -0.5
        for weight in self.parameters():
            nn.init.uniform_(weight, -limit, limit, generator=generator)
        return self


class Linear(ZeroStart, nn.Linear): ...


class Conv2d(ZeroStart, nn.Conv2d): ...


def dense_layers(sizes: Sequence[int], generator: torch.Generator) -> list[nn.Module]:
    """Layers that take ``sizes[0]`` features through each further size in turn."""
    linear = [Linear(*pair).randomize(generator) for pair in pairwise(sizes)]
    return [part for layer in linear for part in (layer, nn.SiLU())]


def soft_clip(values: Tensor, limit: float) -> Tensor:
    return limit * (values / limit).tanh()


def check_hidden_sizes(sizes: Any) -> tuple[int, ...]:
    """Return `hidden_layer_sizes`, which may be a single number, as a tuple."""
    widths = tuple(sizes) if np.iterable(sizes) else (sizes,)
    if not all(isinstance(width, Integral) and int(width) > 0 for width in widths):
        raise ValueError(f"hidden_layer_sizes must be integers > 0, got {sizes!r}.")
    return tuple(map(int, widths))


def export_weights(network: nn.Module) -> dict[str, np.ndarray]:
    return {k: v.cpu().numpy().copy() for k, v in network.state_dict().items()}


def import_weights(network: nn.Module, weights: dict[str, np.ndarray]) -> nn.Module:
    """Load `weights` and switch to eval mode."""
    try:
        network.load_state_dict({k: torch.tensor(v) for k, v in weights.items()})
    except RuntimeError as error:
        raise ValueError(f"module has changed since fit: {error}") from error
    return network.eval()
