"""Make a fit's means average to the mean of its labels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logit

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.distribution._linear.series import Fit
from sklearn_lld.distribution._linear.softmax import predict_distribution, softmax

# Log odds to try between the last label and the first: up to ±4,000, finest near 0.
TILTS = np.sinh(np.linspace(-9, 9, 101))


def balance_means(fit: Fit, X: Any) -> Fit:
    """Tilt a fit to labels, so that its means balance on X, the rows of its targets."""
    targets = fit.targets
    if len(fit.columns) < X.shape[1]:
        X = X[:, fit.columns]
    shift = balancing_tilt(
        lambda rows: predict_distribution(X[rows], fit.coef, fit.intercept),
        targets.grid.labels,
        targets.y,
        targets.weights,
    )

    def held_out(rows: np.ndarray) -> np.ndarray:
        return softmax(np.log(fit.held_out(rows).T) + shift[:, None]).T

    return fit._replace(
        intercept=fit.intercept + shift, held_out=fit.held_out and held_out
    )


def balancing_tilt(
    predict: Callable[[slice], np.ndarray],
    labels: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """The multiple of the labels that, added to the logits, makes the means balance.

    The spread and the penalty both move probability into a long tail, where a little
    of it changes the mean a lot. Of all the ways to move it back, this tilt changes the
    distributions least.

    Parameters
    ----------
    predict : callable
        Gives the distributions of a slice of the rows.
    labels : ndarray of shape (n_labels,)
    y, weights : ndarray of shape (n_samples,)

    Returns
    -------
    ndarray of shape (n_labels,)
    """
    if len(labels) < 2:
        return np.zeros(1)
    places, weights = (labels - labels[0]) / np.ptp(labels), weights / weights.sum()
    factors, means = softmax(np.outer(places, TILTS)), np.zeros(len(TILTS))
    for rows in row_blocks(len(y), max(len(labels), len(TILTS)), 2**18):
        mass = predict(rows)
        means += weights[rows] @ (mass * places @ factors / (mass @ factors))
    wanted = weights @ np.interp(y, labels, places)
    # On the scale of log odds, the mean is nearly linear in the tilt.
    odds = logit(np.r_[wanted, means].clip(1e-300, 1 - 1e-16))
    return places * np.interp(odds[0], odds[1:], TILTS)
