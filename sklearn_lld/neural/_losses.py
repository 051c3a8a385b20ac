"""The two objectives, as functions of tensors and as skorch criteria."""

from typing import Any, NamedTuple

import torch
from scipy.optimize import brentq
from torch import Tensor, nn

from sklearn_lld._utils.blocks import row_blocks


def squared_distances(A: Tensor, B: Tensor) -> Tensor:
    """Squared distances, (a, b), between the rows of A, (a, d), and B, (b, d)."""
    norms = A.square().sum(1, keepdim=True) + B.square().sum(1)
    return norms.addmm_(A, B.T, alpha=-2).clamp_(min=0)


def source_distances(A: Tensor, B: Tensor, metric: str) -> Tensor:
    """The distances to preserve; under "cosine", A and B come from unit rows."""
    squares = squared_distances(A, B)
    # For unit vectors 1 - cos is half the squared distance, which survives centring.
    return squares.div_(2) if metric == "cosine" else squares.sqrt_()


def stress(rows: Tensor, points: Tensor, metric: str) -> float:
    """sqrt(Σ (d_H - d_L)² / Σ d_H²) for `rows`, (n, d), and their `points`, (n, k)."""
    if (rows == rows[0]).all():
        raise ValueError("Stress is undefined: all rows of X are at distance 0.")
    rows, points = rows - rows.mean(0), points - points.mean(0)
    error = total = 0.0
    for block in row_blocks(len(rows), len(rows), 2**18):
        later = slice(block.start, None)
        wanted = source_distances(rows[block], rows[later], metric).triu_(1)
        found = squared_distances(points[block], points[later]).sqrt_().triu_(1)
        error += float((found - wanted).square_().sum())
        total += float(wanted.square_().sum())
    return (error / total) ** 0.5


class _PairError(torch.autograd.Function):
    """Mean squared error of all distances, with its gradient in one matrix product."""

    @staticmethod
    def forward(ctx: Any, points: Tensor, wanted: Tensor) -> Tensor:
        n_pairs = len(points) * (len(points) - 1)
        distances = squared_distances(points, points).fill_diagonal_(0).sqrt_()
        errors = (distances - wanted).fill_diagonal_(0)
        # Coinciding points have no direction in which to part.
        pull = (errors / distances).nan_to_num_(0.0, 0.0, 0.0)
        gradient = pull.sum(1, keepdim=True) * points - pull @ points
        ctx.save_for_backward(gradient * (4 / n_pairs))
        return errors.square_().sum() / n_pairs

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor, None]:
        return output_gradients[0] * ctx.saved_tensors[0], None


class StressLoss(nn.Module):
    """Mean of (d_H - d_L)² over all pairs of a batch."""

    def __init__(self, metric: str) -> None:
        super().__init__()
        self.metric = metric

    def forward(self, points: Tensor, rows: Tensor) -> Tensor:
        """Compare `points`, (n, k), with the `rows`, (n, d), that they stand for."""
        return _PairError.apply(points, source_distances(rows, rows, self.metric))


class LossWeights(NamedTuple):
    """The paper's λ, γ and δ."""

    population: float
    variance_penalty: float
    population_penalty: float


def gaussian_loss(errors: Tensor, variance: Tensor) -> Tensor:
    """Half of Σ_j (log v + e² / v), averaged over the rows of `errors`, (n, m)."""
    return (variance.log() + errors.square() / variance).sum() / (2 * len(errors))


def student_loss(
    y: Tensor,
    mean: Tensor,
    variance: Tensor,
    target_noise: Tensor,
    population_variance: Tensor,
    weights: LossWeights,
) -> Tensor:
    """L_s + λ L_g + γ L_rs + δ L_rg for standardised targets y.

    `population_variance` is (m,) and the other tensors (n, m). `target_noise` is the
    known variance of the targets themselves.
    """
    return (
        gaussian_loss(y - mean, variance + target_noise)
        + weights.population * gaussian_loss(y, population_variance)
        + weights.variance_penalty / (2 * len(y)) * variance.square().sum()
        + weights.population_penalty / 2 * population_variance.square().sum()
    )


def best_population_variance(weights: LossWeights) -> float:
    """The entry of Σ_g that minimises `student_loss` for a column of variance 1."""
    ratio = 2 * weights.population_penalty / weights.population
    return float(brentq(lambda v: ratio * v**3 + v - 1, 0, 1))


class StudentLoss(nn.Module):
    """`student_loss` for a network that corrects a first guess at the targets.

    The network speaks in units of `spread`, (m,), the typical error of that guess.
    Columns where it is 0 are constant, and would drive their variance to no end.
    """

    columns: Tensor
    spread: Tensor
    population_variance: Tensor

    def __init__(self, spread: Tensor, weights: LossWeights) -> None:
        super().__init__()
        self.weights = weights
        self.register_buffer("columns", spread.nonzero().ravel())
        self.register_buffer("spread", spread[self.columns])
        # Σ_g shares no term with the network, so it can sit at its optimum throughout.
        optimum = torch.full_like(self.spread, best_population_variance(weights))
        self.register_buffer("population_variance", optimum)

    def forward(self, outputs: tuple[Tensor, Tensor], targets: Tensor) -> Tensor:
        """`targets`, (n, 3, m), holds y, the first guess and the noise of y."""
        if len(self.columns) < targets.shape[2]:
            outputs = outputs[0][:, self.columns], outputs[1][:, self.columns]
            targets = targets[:, :, self.columns]
        y, guess, noise = targets.unbind(1)
        mean = guess + self.spread * outputs[0]
        variance = self.spread.square() * outputs[1].exp()
        if not self.training:
            # Calibration will undo overconfidence, so it must not end training early.
            excess = ((y - mean).square() / (variance + noise)).mean().clamp(min=1)
            return gaussian_loss(y - mean, excess * (variance + noise))
        return student_loss(
            y, mean, variance, noise, self.population_variance, self.weights
        )
