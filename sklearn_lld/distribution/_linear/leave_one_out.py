"""What a fit would predict for a training row, had it not seen that row."""

import numpy as np

from sklearn_lld.distribution._linear.curvature import acting_share, factorise
from sklearn_lld.distribution._linear.objective import Objective
from sklearn_lld.distribution._linear.penalty import Penalty
from sklearn_lld.distribution._linear.softmax import softmax

# Beyond this a row is all but interpolated, and the approximation has no footing.
MAX_LEVERAGE = 0.95
# So many rows measure a held-out loss, or the width of the errors, to about 1%.
MAX_ROWS = 5000


def some_rows(counts: np.ndarray) -> np.ndarray:
    """Enough of the rows that have weight to judge a fit by, in no pattern."""
    rows = np.flatnonzero(counts)
    if len(rows) <= MAX_ROWS:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, MAX_ROWS, replace=False))


def leave_one_out(
    objective: Objective,
    penalty: Penalty,
    fitted: np.ndarray,
    rows: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """Undo each row's influence on its own distribution, `fitted` (n_rows, n_labels).

    A row moved its logits by its residual times their variance without it. That
    variance is taken from the curvature, as the mean over rows. `shares`, (n_rows,), is
    the part of the loss that leaves with each row.
    """
    vectors, variances = objective.modes.vectors, objective.design.variances
    weights = objective.targets.weights[rows]
    weights, by_mode = weights / weights.sum(), fitted @ vectors
    covariance = (
        vectors.T * (weights @ fitted) @ vectors - by_mode.T * weights @ by_mode
    )
    directions, strength = factorise(covariance, penalty.diagonal(objective.modes))
    acting = acting_share(strength, objective.design, objective.targets.counts.sum())
    spread = acting * [
        np.sum(variances / (s * variances + 1)) for s in strength * acting
    ]
    influence = shares[:, None] * spread
    influence /= 1 - np.minimum(influence * strength, MAX_LEVERAGE)
    table, index = objective.targets.table(rows)
    residuals = ((table @ vectors)[index] - by_mode) @ directions
    return softmax(
        np.log(fitted.T) - vectors @ directions @ (influence * residuals).T
    ).T
