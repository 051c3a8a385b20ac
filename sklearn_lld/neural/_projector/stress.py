"""How well points keep the distances, and the neighbours, of their rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot
from torch import Tensor, nn
from torch.nn import functional

BLOCK_ROWS = 64  # Their distances to 10,000 rows fit in the cache.
# Log-odds that a neighbour gains for each standard deviation that it is nearer. At 3,
# the nearest few rows of a batch share most of the probability.
SHARPNESS = 3.0
# Beyond this divergence, in nats, there are too few dimensions to keep the neighbours.
# Its penalty grows ever slower there, so that it cannot outweigh the stress.
SATURATION = 0.1


def from_squares(squares: Any, metric: str) -> Any:
    """Distances by `metric`, from squared Euclidean ones (of unit rows, for cosine)."""
    # For unit vectors 1 - cos is half the squared distance, which survives centring.
    return squares / 2 if metric == "cosine" else squares**0.5


def stress(rows: Any, points: np.ndarray, metric: str) -> float:
    """sqrt(Σ (d_H - d_L)² / Σ d_H²) for `rows`, (n, d), and their `points`, (n, k)."""
    if not abs(rows[1:] - rows[:-1]).max():
        raise ValueError("Stress is undefined: all rows of X are at distance 0.")
    error = total = 0.0
    for squares, found in zip(_pair_blocks(rows), _pair_blocks(points), strict=True):
        wanted = from_squares(squares, metric)
        errors = np.sqrt(found, out=found) - wanted
        error, total = error + np.vdot(errors, errors), total + np.vdot(wanted, wanted)
    return float(error / total) ** 0.5


def _pair_blocks(X: Any) -> Iterator[np.ndarray]:
    """Squared distances from a few rows at a time to all later ones; else zeros."""
    X = X if sparse.issparse(X) else X - X.mean(axis=0)
    lengths = (X * X).sum(axis=1)
    for start in range(0, len(lengths), BLOCK_ROWS):
        squares = safe_sparse_dot(
            -2 * X[start : start + BLOCK_ROWS], X[start:].T, dense_output=True
        )
        squares += lengths[start:]
        squares += lengths[start : start + BLOCK_ROWS, None]
        squares[np.tril_indices(len(squares))] = 0
        yield np.maximum(squares, 0, out=squares)


def squared_distances(rows: Tensor, n_features: int) -> Tensor:
    """Squared distances, (n, n), between rows, (n, n_features) or one column wider.

    That column is the length of what a basis left out. Such remainders are spread over
    many directions, so they count as orthogonal to each other.
    """
    lengths, known = rows.square().sum(1), rows[:, :n_features]
    squares = (lengths[:, None] + lengths).addmm_(known, known.T, alpha=-2)
    return squares.clamp_(min=0).fill_diagonal_(0)


class ProjectorLoss(nn.Module):
    """Mean of (d_H - d_L)² over a batch's pairs, plus a term for its neighbours.

    Far pairs rule the stress, but near ones decide identification. The second term is
    that of stochastic neighbour embedding: the divergence between each row's choice of
    a neighbour before and after projection.
    """

    def __init__(self, metric: str, neighbor_weight: float, n_features: int) -> None:
        super().__init__()
        self.metric = metric
        self.neighbor_weight = neighbor_weight
        self.n_features = n_features

    def forward(self, points: Tensor, rows: Tensor) -> Tensor:
        """Compare `points`, (n, k), with the `rows` that they stand for."""
        n, found = len(rows), torch.cdist(points, points)
        squares = squared_distances(rows, self.n_features)
        errors = functional.mse_loss(found, from_squares(squares, self.metric))
        before, after = _log_choices(squares), _log_choices(found.square())
        divergence = (before.exp() * (before - after)).sum() / n
        penalty = SATURATION * (divergence / SATURATION).log1p()
        return errors * (n / (n - 1)) + self.neighbor_weight * penalty


def _log_choices(squares: Tensor) -> Tensor:
    """Log-probability, (n, n), that a row picks each other one as its neighbour."""
    logits = functional.layer_norm(squares, squares.shape[1:]) * -SHARPNESS
    # Low enough never to pick itself; lower still, exp gives slow subnormal numbers.
    return logits.fill_diagonal_(-30).log_softmax(1)
