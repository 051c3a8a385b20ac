"""The student's network."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from sklearn_lld.neural._training.layers import Conv2d, Linear, dense_layers, soft_clip

MAX_LOG_VARIANCE = 12.0  # Keeps variances finite far from the training rows.
CHANNELS = (32, 64, 96)  # Narrow enough to train on thumbnails with one core.
MAP_SIZE = 4  # The last feature maps, at most this wide, still tell where things are.
CHANNEL_DROPOUT, FEATURE_DROPOUT = 0.05, 0.2  # The paper's rates.


class TrainingDropout(nn.Module):
    """Drops features, or whole channels, in training; draws from `generator`."""

    def __init__(self, rate: float, generator: torch.Generator) -> None:
        super().__init__()
        self.rate = rate
        self.generator = generator

    def forward(self, X: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return X
        shape = X.shape[:2] + (1,) * (X.ndim - 2)
        mask = torch.rand(shape, generator=self.generator, dtype=torch.float32)
        return X * mask.ge_(self.rate).div_(1 - self.rate).to(X)


class GaussianHead(nn.Module):
    """Maps features to a mean, through dropout, and to a log-variance."""

    def __init__(
        self, n_features: int, n_outputs: int, rate: float, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.dropout = TrainingDropout(rate, generator)
        self.mean = Linear(n_features, n_outputs)
        self.log_variance = Linear(n_features, n_outputs)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        # Outside training torch's dropout does nothing, except under `SharedMasks`.
        dropped = functional.dropout(self.dropout(features), self.dropout.rate, False)
        log_variance = soft_clip(self.log_variance(features), MAX_LOG_VARIANCE)
        return self.mean(dropped), log_variance


def student_network(
    module: Any,
    *,
    input_shape: Sequence[int],
    n_outputs: int,
    hidden_sizes: Sequence[int],
    dropout: float,
    seed: int,
) -> nn.Sequential:
    """Layers that map inputs, (n, *input_shape), to a mean and a log-variance."""
    generator = torch.Generator().manual_seed(seed)
    trunk = [] if module is None else [_private_copy(module)]
    if module is None and len(input_shape) > 1:
        trunk = _convolutional_layers(input_shape, generator)

    output = _try_layers(trunk, input_shape)
    if isinstance(output, Tensor) and output.ndim > 1 and len(output) == 2:
        sizes = [output[0].numel(), *hidden_sizes]
        head = GaussianHead(sizes[-1], n_outputs, dropout, generator)
        layers = [*trunk, nn.Flatten(), *dense_layers(sizes, generator), head]
        return nn.Sequential(*layers).float()
    parts = output if isinstance(output, tuple | list) else [output]
    shapes = [tuple(getattr(part, "shape", ())) for part in parts]
    if shapes != [(2, n_outputs)] * 2:
        raise ValueError(
            "module must return features, (n, k), or a pair (mean, log_variance), both "
            f"(n, {n_outputs}). For n = 2 it returned shapes {shapes}."
        )
    return nn.Sequential(*trunk)


def _convolutional_layers(shape: Sequence[int], generator: torch.Generator) -> list:
    """Halve the image until it is small, then convolve once more."""
    n_channels, *size = shape
    n_halvings = max(0, math.ceil(math.log2(max(size) / MAP_SIZE)))
    layers: list[nn.Module] = []
    for depth in range(n_halvings + 1):
        width = CHANNELS[min(depth, len(CHANNELS) - 1)]
        convolution: Any = Conv2d(n_channels, width, 3, padding=1, bias=False)
        convolution.randomize(generator)
        layers.append(convolution.to(memory_format=torch.channels_last))
        if depth < n_halvings:
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        layers += [nn.BatchNorm2d(width), nn.ReLU()]
        layers.append(TrainingDropout(CHANNEL_DROPOUT, generator))
        n_channels = width
    return [*layers, nn.Flatten(), TrainingDropout(FEATURE_DROPOUT, generator)]


def _private_copy(module: Any) -> nn.Module:
    """A copy of the user's module, or a new one from its class."""
    if isinstance(module, nn.Module):
        return copy.deepcopy(module)
    network = module() if callable(module) else None
    if not isinstance(network, nn.Module):
        raise TypeError(f"module must be or return a torch.nn.Module, got {module!r}.")
    return network


def _try_layers(layers: list[nn.Module], input_shape: Sequence[int]) -> Any:
    """The output for two rows of zeros, on the CPU; this also sizes lazy layers."""
    network = nn.Sequential(*layers).cpu().float().eval()
    try:
        with torch.no_grad():
            return network(torch.zeros(2, *input_shape, dtype=torch.float32))
    except RuntimeError as error:
        raise ValueError(
            f"module cannot take rows of shape {tuple(input_shape)}: {error}"
        ) from error
