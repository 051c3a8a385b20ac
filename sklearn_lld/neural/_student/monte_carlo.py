"""Monte Carlo dropout, with one mask a pass for all rows."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.neural._student.network import GaussianHead

Spread = Literal["none", "diag", "full"]

# How many leading axes each kind of dropout draws for; None means all.
_MASK_AXES: dict[Callable[..., Tensor], int | None] = {
    functional.dropout: None,
    functional.dropout1d: 2,
    functional.dropout2d: 2,
    functional.dropout3d: 2,
}


class Moments(NamedTuple):
    """What the passes say of n rows."""

    mean: np.ndarray  # (n, m)
    aleatoric: np.ndarray  # (n, m), the mean of the predicted variances
    epistemic: np.ndarray  # (n, m) or (n, m, m), the (co)variance of the means


class SharedMasks(TorchFunctionMode):
    """Turns on all dropout, and nothing else, with the same mask for every row.

    It holds for this thread only, and leaves the modules in eval mode.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.rng = np.random.default_rng(seed)
        self.n_masks = 0

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _MASK_AXES and kwargs["p"] > 0:
            (X,) = args
            drawn = X.shape[1 : _MASK_AXES[func]]
            shape = drawn + (1,) * (X.ndim - 1 - len(drawn))
            self.n_masks += 1
            return X * torch.from_numpy(_draw_masks(self.rng, shape, kwargs["p"])).to(X)
        return func(*args, **(kwargs or {}))


class DropoutPasses:
    """Moments of `n_passes` passes through `network`, which must be in eval mode.

    The layers before the first dropout run once. `example` is a batch of inputs.
    """

    def __init__(
        self, network: nn.Sequential, example: Tensor, n_passes: int, seed: int
    ) -> None:
        layers = list(_unnest(network))
        count = _count_fixed_layers(layers, example)
        self.fixed = nn.Sequential(*layers[:count])
        self.random = nn.Sequential(*layers[count:])
        self.n_passes = n_passes if len(self.random) else 1
        self.seed = seed
        self.head: Any = None
        if len(self.random) == 1 and isinstance(layers[-1], GaussianHead):
            self.head = layers[-1]
            self.mask_mean, self.mask_covariance = self._mask_moments(self.head)

    @torch.no_grad()
    def __call__(self, X: Tensor, spread: Spread) -> Moments:
        """With `spread` "none", the epistemic part may be left at zero."""
        run = self._run_passes if self.head is None else self._propagate
        return Moments(*(part.numpy() for part in run(self.fixed(X), spread)))

    def _run_passes(self, features: Any, spread: Spread) -> tuple[Tensor, ...]:
        """Welford's running moments, one pass at a time."""
        masks = SharedMasks(self.seed)
        mean = aleatoric = scatter = torch.zeros((), dtype=torch.float64)
        for count in range(1, self.n_passes + 1):
            # A layer may work in place.
            inputs = features.clone() if isinstance(features, Tensor) else features
            with masks:
                outputs = self.random(inputs)
            sample, log_variance = map(_on_host, outputs)
            step = sample - mean
            mean = mean + step / count
            products = step[:, :, None] * step[:, None] if spread == "full" else step**2
            scatter = scatter + products * (1 - 1 / count)
            aleatoric = aleatoric + log_variance.exp()
        return mean, aleatoric / self.n_passes, scatter / self.n_passes

    def _mask_moments(self, head: GaussianHead) -> tuple[Tensor, Tensor]:
        """Mean, (h,), and covariance, (h, h), of the masks that the passes draw."""
        rng, width = np.random.default_rng(self.seed), head.mean.in_features
        total = torch.zeros(width, dtype=torch.float64)
        products = torch.zeros(width, width, dtype=torch.float64)
        for passes in row_blocks(self.n_passes, width, 2**15):
            shape = (passes.stop - passes.start, width)
            masks = torch.from_numpy(_draw_masks(rng, shape, head.dropout.rate))
            total += masks.sum(0)
            products += masks.T @ masks
        mean = total / self.n_passes
        return mean, products / self.n_passes - mean.outer(mean)

    def _propagate(self, features: Tensor, spread: Spread) -> tuple[Tensor, ...]:
        """The same moments as `_run_passes`, at a cost that no pass adds to.

        The mean is linear in the mask, so its moments follow from the mask's.
        """
        head = self.head
        aleatoric = _on_host(head(features)[1]).exp()
        features, weights = _on_host(features), _on_host(head.mean.weight)
        mean = (features * self.mask_mean) @ weights.T + _on_host(head.mean.bias)
        if spread == "none":
            return mean, aleatoric, torch.zeros_like(mean)
        parts = []
        for rows in row_blocks(len(features), weights.numel(), 2**16):
            slopes = features[rows, None] * weights
            weighted = slopes @ self.mask_covariance
            if spread == "full":
                parts.append(weighted @ slopes.mT)
            else:
                parts.append(weighted.mul_(slopes).sum(2).clamp_(min=0))
        return mean, aleatoric, torch.cat(parts)


def _draw_masks(rng: np.random.Generator, shape: Any, rate: float) -> np.ndarray:
    # NumPy's generator gives the same masks on every device.
    return np.asarray((rng.random(shape) >= rate) / (1 - rate or 1))


def _on_host(values: Tensor) -> Tensor:
    return values.cpu().double()


def _unnest(module: nn.Module) -> Iterator[nn.Module]:
    if type(module) is nn.Sequential:
        for layer in module:
            yield from _unnest(layer)
    else:
        yield module


@torch.no_grad()
def _count_fixed_layers(layers: list[nn.Module], example: Tensor) -> int:
    """How many layers come before the first that uses dropout."""
    values = example.clone()
    masks = SharedMasks(0)
    with masks:
        for count, layer in enumerate(layers):
            values = layer(values)
            if masks.n_masks:
                return count
    return len(layers)
