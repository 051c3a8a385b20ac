"""The networks, and their weights as plain arrays."""

import copy
import math
from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

# Far from the training rows, these bounds keep exponentials finite.
MAX_LOG_GAIN = 2.0
MAX_LOG_VARIANCE = 12.0
# Adam moves all weights equally far, which is too far for the projector's last ones.
DAMPING = 8

CHANNELS = (32, 64, 96)
MAP_SIZE = 4  # Height and width of the last feature maps, at most.
CHANNEL_DROPOUT, FEATURE_DROPOUT = 0.05, 0.2


class Linear(nn.Linear):
    """Starts at zero; torch's own draws from the global generator."""

    def __init__(self, n_inputs: int, n_outputs: int, bias: bool = True) -> None:
        super().__init__(n_inputs, n_outputs, bias, dtype=torch.float32)

    def reset_parameters(self) -> None:
        for weight in self.parameters():
            nn.init.zeros_(weight)


class Conv(nn.Conv2d):
    """A 3 x 3 convolution that keeps the size of its input and starts at zero."""

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        super().__init__(
            n_inputs, n_outputs, 3, padding=1, bias=False, dtype=torch.float32
        )

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)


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


class ProjectorNetwork(nn.Module):
    """A linear map, corrected by a small network and then stretched by a gain.

    A linear map loses more of some rows' length than of others'. The gain sees both
    lengths and puts it back, which a plain network is slow to learn. Correction and
    gain start at nothing.
    """

    def __init__(
        self,
        n_features: int,
        n_components: int,
        hidden_sizes: Sequence[int],
        seed: int,
    ) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        sizes = [n_features + 2, *hidden_sizes]
        self.linear = Linear(n_features, n_components, bias=False)
        self.hidden = nn.Sequential(*dense_layers(sizes, generator))
        self.correction = Linear(sizes[-1], n_components + 1)
        self.gain = nn.Parameter(torch.zeros(2, dtype=torch.float32))

    def start_at(self, matrix: Tensor) -> None:
        """Make the untrained network the linear map `matrix`, (k, d)."""
        self.linear.load_state_dict({"weight": matrix * DAMPING})

    def forward(self, X: Tensor) -> Tensor:
        """Map rows, (n, d), of mean squared length 1 to points, (n, k)."""
        points = self.linear(X) / DAMPING
        squares = torch.stack([points.square().sum(1), X.square().sum(1)], dim=1)
        lengths = (squares + 0.01).log()
        hidden = self.hidden(torch.cat([4 * X, lengths], dim=1))
        shift, log_gain = (self.correction(hidden) / DAMPING).tensor_split([-1], 1)
        log_gain = _bound(log_gain + lengths @ self.gain[:, None], MAX_LOG_GAIN)
        return (points + shift) * log_gain.exp()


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
        # Outside training torch's dropout does nothing, until `SharedMasks` wakes it.
        dropped = functional.dropout(self.dropout(features), self.dropout.rate, False)
        log_variance = _bound(self.log_variance(features), MAX_LOG_VARIANCE)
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
    if module is not None:
        trunk = [_private_copy(module)]
    elif len(input_shape) > 1:
        trunk = _convolutional_layers(input_shape, generator)
    else:
        trunk = []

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


def dense_layers(sizes: Sequence[int], generator: torch.Generator) -> list[nn.Module]:
    """Layers that take ``sizes[0]`` features through each further size in turn."""
    layers: list[nn.Module] = []
    for n_inputs, n_outputs in pairwise(sizes):
        layers += [_randomized(Linear(n_inputs, n_outputs), generator), nn.SiLU()]
    return layers


def check_hidden_sizes(sizes: Any) -> tuple[int, ...]:
    """Return `hidden_layer_sizes`, which may be a single number, as a tuple."""
    widths = tuple(sizes) if np.iterable(sizes) else (sizes,)
    if not all(isinstance(width, Integral) and int(width) > 0 for width in widths):
        raise ValueError(f"hidden_layer_sizes must be integers > 0, got {sizes!r}.")
    return tuple(map(int, widths))


def export_weights(network: nn.Module) -> dict[str, np.ndarray]:
    return {k: v.cpu().numpy().copy() for k, v in network.state_dict().items()}


def import_weights(network: nn.Module, weights: dict[str, np.ndarray]) -> None:
    """Load `weights` and switch to eval mode."""
    try:
        network.load_state_dict({k: torch.tensor(v) for k, v in weights.items()})
    except RuntimeError as error:
        raise ValueError(f"module has changed since fit: {error}") from error
    network.eval()


def _convolutional_layers(
    input_shape: Sequence[int], generator: torch.Generator
) -> list[nn.Module]:
    """Halve the image until it is small, then convolve once more."""
    n_channels, *size = input_shape
    n_halvings = max(0, math.ceil(math.log2(max(size) / MAP_SIZE)))
    layers: list[nn.Module] = []
    for depth in range(n_halvings + 1):
        width = CHANNELS[min(depth, len(CHANNELS) - 1)]
        convolution = _randomized(Conv(n_channels, width), generator)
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
        raise TypeError(
            "module must be a torch.nn.Module, or a callable that returns one, got "
            f"{module!r}."
        )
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


def _randomized(layer: Linear | Conv, generator: torch.Generator) -> Any:
    limit = layer.weight[0].numel() ** -0.5
    for weight in layer.parameters():
        nn.init.uniform_(weight, -limit, limit, generator=generator)
    return layer


def _bound(values: Tensor, limit: float) -> Tensor:
    return limit * (values / limit).tanh()
