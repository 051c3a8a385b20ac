"""Monte Carlo dropout, with one mask a pass for all rows."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.neural._student.masks import SharedMasks, draw_masks
from sklearn_lld.neural._student.network import GaussianHead

Spread = Literal["none", "diag", "full"]


class Predictions(NamedTuple):
    """The mean and the two variances that the passes give for n rows."""

    mean: np.ndarray  # (n, m)
    aleatoric: np.ndarray  # (n, m), the mean of the predicted variances
    epistemic: np.ndarray  # (n, m) or (n, m, m), the (co)variance of the means


class DropoutPasses:
    """Mean and variances over `n_passes` through `network`, which is in eval mode.

    The layers before the first dropout run once. `example` is a batch of one row.
    """

    def __init__(
        self, network: nn.Sequential, example: Tensor, n_passes: int, seed: int
    ) -> None:
        layers = list(_unnest(network))
        # The axes that hold the rows are those that differ between two batch sizes.
        (count, two), (_, three) = (_trace(layers, example[[0] * n]) for n in (2, 3))
        self.row_axes = [
            [axis for axis, size in enumerate(a) if b[axis : axis + 1] != (size,)]
            for a, b in zip(two, three, strict=False)
        ]
        self.fixed = nn.Sequential(*layers[:count])
        self.random = nn.Sequential(*layers[count:])
        self.n_passes = n_passes if len(self.random) else 1
        self.seed = seed
        self.head: Any = None
        if len(self.random) == 1 and isinstance(layers[-1], GaussianHead):
            self.head = layers[-1]
            self.mask_mean, self.mask_covariance = self._mask_moments(self.head)

    @torch.no_grad()
    def __call__(self, X: Tensor, spread: Spread) -> Predictions:
        """With `spread` "none", the epistemic part may be left at zero."""
        run = self._run_passes if self.head is None else self._propagate
        return Predictions(*(part.numpy() for part in run(self.fixed(X), spread)))

    def _run_passes(self, features: Any, spread: Spread) -> tuple[Tensor, ...]:
        """Welford's running moments, one pass at a time."""
        rng = np.random.default_rng(self.seed)
        mean = aleatoric = scatter = torch.zeros((), dtype=torch.float64)
        for count in range(1, self.n_passes + 1):
            # A layer may work in place.
            inputs = features.clone() if isinstance(features, Tensor) else features
            with SharedMasks(rng, self.row_axes):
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
            masks = torch.from_numpy(draw_masks(rng, shape, head.dropout.rate))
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


def _on_host(values: Tensor) -> Tensor:
    return values.cpu().double()


def _unnest(module: nn.Module) -> Iterator[nn.Module]:
    """The layers of plain Sequentials. One with hooks must be called as a whole."""
    hooked = module._forward_pre_hooks or module._forward_hooks
    if type(module) is nn.Sequential and not hooked:
        for layer in module:
            yield from _unnest(layer)
    else:
        yield module


@torch.no_grad()
def _trace(layers: list[nn.Module], values: Any) -> tuple[int, list[torch.Size]]:
    """How many layers come before any dropout, and the shapes that dropout meets."""
    n_fixed = 0
    with SharedMasks(np.random.default_rng(0)) as masks:
        for layer in layers:
            values = layer(values)
            n_fixed += not masks.shapes
    return n_fixed, masks.shapes
