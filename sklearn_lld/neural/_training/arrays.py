"""Scales and principal axes of arrays that may be too large to copy."""

import numpy as np
import torch
from torch import Tensor

from sklearn_lld._utils.blocks import row_blocks

# Arrays of these types are converted a block at a time, not copied whole.
DTYPES = ["float64", "float32", "float16", "uint8", "int8", "int16", "int32", "int64"]
# The linear fits from which the networks start gain little from more rows than these.
MAX_LINEAR_ROWS = 20_000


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
    # The ridge fit needs every axis, so randomized_svd would save nothing.
    if len(X) < X.shape[1]:
        _, singular_values, axes = torch.linalg.svd(X, full_matrices=False)
        return singular_values**2 / len(X), axes.T
    variances, axes = torch.linalg.eigh(X.T @ X / len(X))
    return variances.flip(0).clamp(min=0), axes.flip(1)


def check_output(values: np.ndarray) -> np.ndarray:
    """Refuse to return results that have overflowed."""
    if not np.isfinite(values).all():
        raise ValueError("The output is not finite: X is far from the training data.")
    return values
