"""Standardising, and the linear fits from which both networks start."""

import numpy as np
import torch
from torch import Tensor

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.neural._losses import source_distances

# A linear fit gains little from more rows than these.
MAX_LINEAR_ROWS = 20_000
MAX_PAIR_ROWS = 500


def location_and_scale(X: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation, both (c,), along axis 1 of X, (n, c, ...).

    The deviation is exactly 0 where X holds nothing but rounding error.
    """
    axes = (0, *range(2, X.ndim))
    blocks = list(row_blocks(len(X), X[0].size))
    count = X.size // X.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        mean = sum(as_double(X[rows]).sum(axes, keepdims=True) for rows in blocks)
        mean = mean / count
        squares = sum(((as_double(X[rows]) - mean) ** 2).sum(axes) for rows in blocks)
    mean, scale = np.ravel(mean), np.sqrt(squares / count)
    if not np.isfinite(scale).all():
        raise ValueError(f"{name} is too large to square in float64; rescale it.")
    return mean, np.where(scale > 1e-12 * np.abs(mean), scale, 0.0)


def standardize(X: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Standardise X, (n, c, ...), along axis 1; where `scale` is 0, give 0."""
    shape = (-1,) + (1,) * (X.ndim - 2)
    divisor = np.where(scale > 0, scale, np.inf)
    return (as_double(X) - mean.reshape(shape)) / divisor.reshape(shape)


def as_double(X: np.ndarray) -> np.ndarray:
    """X in one dtype and memory order, so that sums over it round one way."""
    return np.ascontiguousarray(X, dtype=np.float64)


def principal_axes(X: Tensor) -> tuple[Tensor, Tensor]:
    """Mean squares, (r,), falling, and axes, (d, r), of X, (n, d); r = min(n, d)."""
    if len(X) < X.shape[1]:
        _, singular_values, axes = torch.linalg.svd(X, full_matrices=False)
        return singular_values**2 / len(X), axes.T
    variances, axes = torch.linalg.eigh(X.T @ X / len(X))
    return variances.flip(0).clamp(min=0), axes.flip(1)


def scaled_pca(X: Tensor, rows: np.ndarray, n_components: int, metric: str) -> Tensor:
    """PCA of `rows` of the centred X, (n, d), as a (k, d) matrix of the best scale."""
    sample = X[rows[:MAX_LINEAR_ROWS]].double()
    axes = principal_axes(sample)[1][:, :n_components]
    axes = torch.nn.functional.pad(axes, (0, n_components - axes.shape[1]))
    sample = sample[:MAX_PAIR_ROWS]
    wanted = source_distances(sample, sample, metric)
    found = source_distances(sample @ axes, sample @ axes, "euclidean")
    return axes.T * ((wanted * found).sum() / found.square().sum()).nan_to_num(1.0)


def ridge_start(
    X: Tensor, y: Tensor, train: np.ndarray, held_out: np.ndarray, paired: bool
) -> Tensor:
    """Ridge coefficients, (d, m), with the penalty that suits the held-out rows best.

    X is (n, d) and y (n, m), both centred. With `paired` columns, the penalty pulls
    towards predicting each column of y from its own column of X, not towards zero.
    """
    train = train[:MAX_LINEAR_ROWS]
    inputs, targets = X[train].double(), y[train].double()
    prior = inputs.new_zeros(X.shape[1], y.shape[1])
    if paired:
        slopes = (inputs * targets).sum(0) / inputs.square().sum(0)
        prior = slopes.nan_to_num(0.0).clamp(0, 1).diag()

    variances, axes = principal_axes(inputs)
    moments = axes.T @ (inputs.T @ (targets - inputs @ prior)) / len(train)
    new_inputs = X[held_out].double()
    turned, remainder = new_inputs @ axes, y[held_out] - new_inputs @ prior

    def solve(penalty: float) -> Tensor:
        return moments / (variances[:, None] + penalty)

    def error(penalty: float) -> float:
        # In logs, so that a column which is easy to predict counts like the others.
        squares = (remainder - turned @ solve(penalty)).square().mean(0)
        return float((squares + 1e-30).log().sum())

    return prior + axes @ solve(min(np.logspace(3, -9, 25).tolist(), key=error))
