"""Labels that are known as an estimate, or as several raters' guesses."""

from typing import Any

import numpy as np
from scipy.special import softmax

from sklearn_lld._labels.grid import Grid
from sklearn_lld._labels.imputation import Likelihood
from sklearn_lld._labels.kernels import SINGLE, encode
from sklearn_lld._labels.target_types.base import (
    UncertainType,
    check_columns,
    refuse_rows,
)
from sklearn_lld._labels.target_types.raters import fit_raters, pool_ratings


class Estimates(UncertainType):
    """An estimate and its standard error."""

    def check(self, y: Any) -> np.ndarray:
        y = check_columns(y, "mean_std", 2)
        refuse_rows(~np.isfinite(y).all(axis=1), "a missing (NaN) or infinite value")
        refuse_rows(y[:, 1] < 0, "a negative standard error")
        return y

    def points(self, y: np.ndarray) -> np.ndarray:
        return y[:, 0]

    def likelihood(
        self, y: np.ndarray, grid: Grid, prior: np.ndarray, counts: np.ndarray
    ) -> Likelihood:
        return Likelihood(_gaussian_likelihood(y[:, 0], y[:, 1], grid))


class Ratings(UncertainType):
    """One column for each rater, with NaN for no rating."""

    def check(self, y: Any) -> np.ndarray:
        y = check_columns(y, "ratings", None)
        refuse_rows(np.isnan(y).all(axis=1), "no rating")
        refuse_rows(np.isinf(y).any(axis=1), "an infinite rating")
        return y

    def points(self, y: np.ndarray) -> np.ndarray:
        return np.nanmean(y, axis=1)

    def likelihood(
        self, y: np.ndarray, grid: Grid, prior: np.ndarray, counts: np.ndarray
    ) -> Likelihood:
        errors = fit_raters(y, prior, grid.labels, counts)
        return Likelihood(_gaussian_likelihood(*pool_ratings(y, *errors), grid), errors)


def _gaussian_likelihood(means: np.ndarray, stds: np.ndarray, grid: Grid) -> np.ndarray:
    labels, (bottom, top) = grid.labels, grid.cells.T
    # No observation tells apart the values within one cell.
    std = np.hypot(stds[:, None], (top - bottom) / 12**0.5)
    std += 1e-9 * (np.ptp(labels) or 1)
    likelihood = softmax(-0.5 * ((labels - means[:, None]) / std) ** 2 - np.log(std), 1)
    likelihood[stds == 0] = encode(means[stds == 0], grid, SINGLE)
    return likelihood
