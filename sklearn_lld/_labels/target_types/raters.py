"""Ratings as the true label plus each rater's bias and Gaussian noise."""

import numpy as np

# Enough to settle the deviations to two digits; they cost next to nothing.
N_ROUNDS = 30


def pool_ratings(
    ratings: np.ndarray, bias: np.ndarray, std: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best estimate from each row's ratings, and its standard error."""
    precision = ~np.isnan(ratings) / std**2
    total = precision.sum(axis=1)
    return np.nansum((ratings - bias) * precision, axis=1) / total, total**-0.5


def fit_raters(
    ratings: np.ndarray, prior: np.ndarray, labels: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Each rater's bias, averaging zero, and deviation, by EM on Gaussian priors."""
    floor = (1e-3 * (np.ptp(labels) or 1)) ** 2
    centre = prior @ labels
    doubt = np.vecdot(prior, (labels - centre[:, None]) ** 2) + floor
    weights = ~np.isnan(ratings) * counts[:, None]
    sizes = weights.sum(axis=0)
    bias, std = np.zeros(len(sizes)), np.full(len(sizes), np.sqrt(doubt.mean()) / 2)
    for _ in range(N_ROUNDS):
        estimate, error = pool_ratings(ratings, bias, std)
        trust = doubt / (doubt + error**2)
        truth, variance = centre + trust * (estimate - centre), trust * error**2
        residuals = np.nan_to_num(ratings - truth[:, None])
        # One imagined typical rating steadies a rater who gave few.
        bias = np.sum(weights * residuals, axis=0) / (sizes + 1)
        squares = np.sum(
            weights * ((residuals - bias) ** 2 + variance[:, None]), axis=0
        )
        std = np.sqrt((squares + squares.sum() / sizes.sum()) / (sizes + 1) + floor)
        bias -= np.average(bias, weights=sizes)
    return np.array([bias, std])
