"""From several predictions of a label to the features of its distribution.

A Gaussian's log density is linear in its precision, and in its mean times its
precision. Given those two, the final model only has to learn the departures from it.
"""

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtr

from sklearn_lld.distribution._stacking.columns import squash
from sklearn_lld.distribution._stacking.learners.basis import (
    N_RAMPS,
    learn_knots,
    ramps,
)

# The normal scores at which the labels' quantiles are taken; more would follow noise.
KNOT_SCORES = np.arange(-3.0, 4.0)
# The blend is drawn to the plain mean of the predictions, as by so many rows.
BLEND_PRIOR = 1
# A larger feature is penalised less. These sizes leave the two main ones all but free,
# and restrain the other columns unless the final model finds that they matter.
MAIN_SIZE, COLUMN_SIZE = 20, 0.1
# No row's spread is taken to be more than this many times the typical one, or less.
MAX_SPREAD = 9


def learn_scale(y: np.ndarray, counts: np.ndarray) -> dict:
    """A scale halfway between y and its normal scores.

    Effects on a skewed label add up better in scores, but errors count in y.
    """
    levels = ndtr(KNOT_SCORES)
    quantiles = np.quantile(y, levels, weights=counts, method="inverted_cdf")
    knots, index = np.unique(quantiles, return_inverse=True)
    # Clipped, so that a wild label or two cannot flatten the others.
    low, centre, high = quantiles[[1, 3, 5]]
    reach = 2 * (high - low) or np.inf
    scale = {
        "knots": knots,
        "scores": np.bincount(index, KNOT_SCORES) / np.bincount(index),
        "centre": centre,
        "spread": _deviation(y.clip(centre - reach, centre + reach), counts),
        "unit": 1.0,
    }
    return scale | {"unit": _deviation(to_scores(y, scale), counts)}


def to_scores(y: np.ndarray, scale: dict) -> np.ndarray:
    """Labels, or predictions of them, on that scale."""
    normal = np.interp(y, scale["knots"], scale["scores"])
    return (normal + squash(y, scale["centre"], scale["spread"])) / scale["unit"]


def learn_blend(
    predictions: np.ndarray, scores: np.ndarray, counts: np.ndarray
) -> dict:
    """Non-negative weights for out-of-fold predictions, (n_rows, n_regressors)."""
    both, k = np.c_[predictions, scores], predictions.shape[1]
    centre = np.average(both, axis=0, weights=counts)
    both = (both - centre) * np.sqrt(counts)[:, None]
    noise = np.square(both[:, :-1] - both[:, -1:]).sum(axis=0).min() / counts.sum()
    prior = np.sqrt(BLEND_PRIOR * noise + 1e-12) * np.c_[np.eye(k), np.full(k, 1 / k)]
    both = np.r_[both, prior]
    weights = nnls(both[:, :-1], both[:, -1])[0]
    intercept = centre[-1] - centre[:-1] @ weights
    knots = learn_knots(predictions @ weights + intercept, N_RAMPS)
    return {"weights": weights, "intercept": intercept, "knots": knots}


def locate(predictions: np.ndarray, blend: dict) -> tuple[np.ndarray, np.ndarray]:
    """The blended prediction, and its ramps."""
    location, knots = (
        predictions @ blend["weights"] + blend["intercept"],
        blend["knots"],
    )
    return location, ramps(location[:, None], knots[:-1], knots[1:])


def make_features(
    location: np.ndarray, curves: np.ndarray, spread: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """`spread` is the root of the expected error, next to that of the typical row."""
    precision = 1 / np.clip(spread, MAX_SPREAD**-0.5, MAX_SPREAD**0.5) ** 2
    main = np.c_[precision * location, precision]
    return np.c_[MAIN_SIZE * main, curves, COLUMN_SIZE * columns]


def _deviation(values: np.ndarray, counts: np.ndarray) -> float:
    """The standard deviation, or 1 for a constant."""
    size = np.ptp(values) or 1
    values = (values - np.average(values, weights=counts)) / size
    return float(size * np.sqrt(np.average(values**2, weights=counts))) or 1.0
