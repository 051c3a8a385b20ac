"""Make a fit's means average to the mean of its labels."""

from typing import Any

import numpy as np
from scipy.special import logit

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.distribution._linear.series import Fit
from sklearn_lld.distribution._linear.softmax import predict_distribution, softmax

# Log odds to try between the last label and the first: up to ±4,000, finest near 0.
TILTS = np.sinh(np.linspace(-9, 9, 101))


def balance_means(fit: Fit, X: Any) -> Fit:
    """Add to the intercepts the multiple of the labels that makes the means balance.

    The spread and the penalty both move probability into a long tail, where a little
    of it changes the mean a lot. Of all the ways to move it back, this tilt changes the
    distributions least. X holds the rows of `fit.targets`, whose y are labels.
    """
    targets, labels = fit.targets, fit.targets.grid.labels
    if len(labels) < 2:
        return fit
    places = (labels - labels[0]) / np.ptp(labels)
    factors = softmax(np.outer(places, TILTS))
    if len(fit.columns) < X.shape[1]:
        X = X[:, fit.columns]
    means = np.zeros(len(TILTS))
    for rows in row_blocks(X.shape[0], max(len(labels), len(TILTS)), 2**18):
        mass = predict_distribution(X[rows], fit.coef, fit.intercept)
        means += targets.weights[rows] @ (mass * places @ factors / (mass @ factors))
    wanted = targets.weights @ targets.y.clip(labels[0], labels[-1]) - labels[0]
    # On the scale of log odds, the mean is nearly linear in the tilt.
    means = np.r_[wanted / np.ptp(labels), means].clip(1e-300, 1 - 1e-16)
    shift = places * np.interp(logit(means[0]), logit(means[1:]), TILTS)

    def held_out(rows: np.ndarray) -> np.ndarray:
        return softmax(np.log(fit.held_out(rows).T) + shift[:, None]).T

    return fit._replace(
        intercept=fit.intercept + shift, held_out=fit.held_out and held_out
    )
