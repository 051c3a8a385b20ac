"""The methods of an estimator that follow from its distributions."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import indexable
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from sklearn_lld._labels import decisions
from sklearn_lld._labels.cells import known_range
from sklearn_lld._labels.distributions import LabelDistributions, read_distributions
from sklearn_lld._labels.grid import Grid
from sklearn_lld._labels.target_types import target_type_of
from sklearn_lld._utils.blocks import BLOCK_ELEMENTS, count_rows, row_blocks, take_rows
from sklearn_lld._utils.threads import one_blas_thread
from sklearn_lld._utils.unwrap import TRANSFORMED_TARGET
from sklearn_lld._utils.validation import check_distributions, check_vector

# A block of fewer probabilities than this is not worth a thread.
LEAST_BLOCK = 2**17


class DistributionMixin:
    """Gives decisions, quantiles and intervals to an estimator of distributions.

    The estimator sets `labels_` in `fit` and supplies `predict_distribution`. It may
    also set the other attributes below, or override `_distributions`, through which
    every answer goes.
    """

    labels_: np.ndarray
    predict_distribution: Callable[[Any], np.ndarray]

    target_type = "auto"
    decision = "median"
    balance = 0.0
    label_frequencies_: np.ndarray  # Needed only for `balance`.
    scalar_target_ = True
    cells_: np.ndarray | None = None  # Those of a `Grid`; None for a plain scale.
    interval_tails_: np.ndarray | None = None  # This and the next: a `Calibration`.
    max_coverage_ = 1.0

    def predict(
        self,
        X: ArrayLike,
        return_distribution: bool = False,
        *,
        return_interval: bool = False,
        coverage: float | None = None,
        quantiles: ArrayLike | None = None,
    ) -> Any:
        """Predict a label for each row, or a distribution if fitted on those.

        A `Pipeline` has only this method, and passes its options on.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Features.
        return_distribution : bool, default=False
            Whether to return labels and :meth:`predict_distribution`.
        return_interval : bool, default=False
            Whether to return labels and :meth:`predict_interval`.
        coverage : float, default=None
            The coverage of those intervals. None is 0.9.
        quantiles : array-like of shape (n_quantiles,), default=None
            Levels for which to return :meth:`predict_quantiles` in place of labels.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_labels)
            The label that `decision` and `balance` pick for each row. For a model
            fitted on distributions, and no option, the distributions.
        extra : ndarray of shape (n_samples, n_labels) or (n_samples, 2)
            Only with `return_distribution` or `return_interval`.
        """
        check_is_fitted(self)
        decisions.check_decision(self._decision, self.balance)
        forms = [return_distribution, return_interval, quantiles is not None]
        if sum(map(bool, forms)) > 1:
            raise ValueError(
                "Ask for one of return_distribution, return_interval and quantiles."
            )
        if coverage is not None and not return_interval:
            raise ValueError("coverage has no effect without return_interval=True.")
        if quantiles is not None:
            return self.predict_quantiles(X, quantiles)
        if return_distribution:
            distributions = self._distributions(X)
            return _Pair((self._decide(distributions), self._on_grid(distributions)))
        if return_interval:
            share = 0.9 if coverage is None else coverage
            both = self._summarise(
                X, lambda block: np.c_[self._decide(block), block.interval(share)]
            )
            return _Pair((both[:, 0], both[:, 1:]))
        if self.scalar_target_:
            return self._summarise(X, self._decide)
        if (self.decision, self.balance) != ("median", 0):
            raise ValueError(
                "This model was fitted on distributions and predicts those, on which "
                "decision and balance have no effect. For labels, pass "
                "return_distribution=True; otherwise call predict_distribution."
            )
        return self.predict_distribution(X)

    def predict_quantiles(self, X: ArrayLike, quantiles: ArrayLike) -> np.ndarray:
        """Predict quantiles of each row's distribution.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Features.
        quantiles : array-like of shape (n_quantiles,)
            Levels from 0 to 1.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles)
            The least value at which the cumulative probability reaches each level: a
            label of a scale, or a value within a label's cell.
        """
        levels = check_vector(np.atleast_1d(quantiles), "quantiles")
        if levels.min() < 0 or levels.max() > 1:
            raise ValueError(f"quantiles must be a list in [0, 1], got {quantiles!r}.")
        return self._summarise(X, lambda block: block._quantiles(levels[None]))

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> np.ndarray:
        """Predict a central interval for each row's label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Features.
        coverage : float, default=0.9
            The share of true labels that the intervals should hold, in (0, 1).

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lowest and the highest label of each interval, both included.
        """
        return self._summarise(X, lambda block: block.interval(coverage))

    @property
    def _decision(self) -> str:
        return self.decision

    @property
    def _predicting_threads(self) -> int | None:
        return 1

    def _distributions(self, X: Any) -> LabelDistributions:
        """The distributions of the rows of X; their grid need not be `labels_`."""
        return read_distributions(self, X)

    def _on_grid(self, distributions: LabelDistributions) -> np.ndarray:
        """Their mass on `labels_`."""
        cells = Grid.of(self.labels_).cells if self.cells_ is None else self.cells_
        return distributions._mass_on(cells)

    def _decide(self, distributions: LabelDistributions) -> np.ndarray:
        if self.balance:
            mass = distributions.mass / self.label_frequencies_**self.balance
            distributions = replace(distributions, mass=mass / mass.sum(1)[:, None])
        return decisions.decide(distributions, self._decision)

    def _summarise(
        self, X: Any, summary: Callable[[LabelDistributions], np.ndarray]
    ) -> np.ndarray:
        """Apply `summary` to the predicted distributions, a block of rows at a time."""
        check_is_fitted(self)
        n_rows, n_labels = count_rows(X), len(self.labels_)
        # Halves suit two threads. The blocks ignore their number, and so does rounding.
        size = np.clip(-(-n_rows // 2) * n_labels, LEAST_BLOCK, BLOCK_ELEMENTS)
        blocks = list(row_blocks(n_rows, n_labels, int(size)))
        if len(blocks) < 2:
            return summary(self._distributions(X))
        (X,) = indexable(X)

        def summarise(rows: slice) -> np.ndarray:
            return summary(self._distributions(take_rows(X, rows)))

        n_threads = effective_n_jobs(self._predicting_threads)
        parallel = Parallel(n_threads, require="sharedmem")
        with one_blas_thread() if n_threads > 1 else nullcontext():
            return np.concatenate(parallel(map(delayed(summarise), blocks)))


class LabelPredictorMixin(DistributionMixin, RegressorMixin):
    """The same for a regressor, whose score reads y as its `target_type` says."""

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the R² of the predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Features.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The target, as in `fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.

        Returns
        -------
        float
            R², averaged over the columns for distributions. A range's true label is
            taken to be its value nearest to the prediction, and a prediction in an open
            cell to be that cell's finite end.
        """
        kind = target_type_of(self.target_type, y)
        if kind.uncertain:
            predicted = within_known_range(self.predict(X), self)
            y = predicted.clip(*kind.bounds(kind.check(y)).T)
        elif self.scalar_target_:
            predicted = self.predict(X)
        else:
            y, predicted = check_distributions(y, "y"), self.predict_distribution(X)
        return float(r2_score(y, predicted, sample_weight=sample_weight))


def within_known_range(predicted: np.ndarray, model: Any) -> np.ndarray:
    """Move predictions in an open cell to its finite end, so that errors are finite."""
    cells = getattr(model, "cells_", None)
    return predicted if cells is None else np.clip(predicted, *known_range(cells))


class _NotAnArrayError(TypeError, AttributeError):
    """An AttributeError too, so that `hasattr` still works."""


class _Pair(tuple):
    """Two results. `TransformedTargetRegressor` expects one, and asks for `ndim`."""

    @property
    def ndim(self) -> int:
        raise _NotAnArrayError(f"predict gave a pair of arrays. {TRANSFORMED_TARGET}")
