"""How well points keep the distances of the rows that they stand for."""

import torch
from torch import Tensor, nn

from sklearn_lld._utils.blocks import row_blocks


def source_distances(A: Tensor, B: Tensor, metric: str) -> Tensor:
    """The distances, (a, b), to preserve; under "cosine", A and B were unit rows."""
    distances = torch.cdist(A, B)
    # For unit vectors 1 - cos is half the squared distance, which survives centring.
    return distances.square() / 2 if metric == "cosine" else distances


def stress(rows: Tensor, points: Tensor, metric: str) -> float:
    """sqrt(Σ (d_H - d_L)² / Σ d_H²) for `rows`, (n, d), and their `points`, (n, k)."""
    if (rows == rows[0]).all():
        raise ValueError("Stress is undefined: all rows of X are at distance 0.")
    rows, points = rows - rows.mean(0), points - points.mean(0)
    error = total = 0.0
    for block in row_blocks(len(rows), len(rows)):
        wanted = source_distances(rows[block], rows[block.start :], metric).triu_(1)
        found = torch.cdist(points[block], points[block.start :]).triu_(1)
        error += float(found.sub_(wanted).square_().sum())
        total += float(wanted.square_().sum())
    return (error / total) ** 0.5


class StressLoss(nn.Module):
    """Mean of (d_H - d_L)² over all pairs of a batch."""

    def __init__(self, metric: str) -> None:
        super().__init__()
        self.metric = metric

    def forward(self, points: Tensor, rows: Tensor) -> Tensor:
        """Compare `points`, (n, k), with the `rows`, (n, d), that they stand for."""
        errors = torch.cdist(points, points) - source_distances(rows, rows, self.metric)
        return errors.triu(1).square().sum() * (2 / (len(rows) * (len(rows) - 1)))
