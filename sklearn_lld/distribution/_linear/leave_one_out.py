"""What a fit would predict for a training row, had it not seen that row."""

import numpy as np

from sklearn_lld.distribution._linear.curvature import (
    acting_share,
    factorise,
    logit_variance,
)
from sklearn_lld.distribution._linear.objective import Objective
from sklearn_lld.distribution._linear.penalty import Penalty
from sklearn_lld.distribution._linear.softmax import softmax

# A row of more leverage is all but interpolated, and the approximation breaks down.
MAX_LEVERAGE = 0.95
# A sample of this size gives a held-out loss, or the width of the errors, to about 1%.
MAX_ROWS = 5000


def some_rows(counts: np.ndarray) -> np.ndarray:
    """The rows that have weight, or a fixed random sample if there are many."""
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
    """Undo each row's influence on its own distribution.

    A row moved its logits by its residual times their variance without it. That
    variance is taken from the curvature, as the mean over rows.

    Parameters
    ----------
    objective, penalty : Objective, Penalty
        What the fit minimised.
    fitted : ndarray of shape (n_rows, n_labels)
        The fit's distributions for `rows`.
    rows : ndarray of shape (n_rows,)
        Indices of training rows.
    shares : ndarray of shape (n_rows,)
        The part of the loss that leaves with each.
    """
    vectors, variances = objective.modes.vectors, objective.design.variances
    weights = objective.targets.weights[rows]
    weights, by_mode = weights / weights.sum(), fitted @ vectors
    covariance = (
        vectors.T * (weights @ fitted) @ vectors - by_mode.T * weights @ by_mode
    )
    directions, strength = factorise(covariance, penalty.diagonal(objective.modes))
    acting = acting_share(strength, objective.design, objective.targets.counts.sum())
    spread = acting * logit_variance(strength * acting, variances)
    influence = shares[:, None] * spread
    influence /= 1 - np.minimum(influence * strength, MAX_LEVERAGE)
    table, index = objective.targets.table(rows)
    residuals = ((table @ vectors)[index] - by_mode) @ directions
    return softmax(
        np.log(fitted.T) - vectors @ directions @ (influence * residuals).T
    ).T
