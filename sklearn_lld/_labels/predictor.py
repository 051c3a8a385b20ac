"""Every answer that follows from a distribution over a grid."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import indexable
from sklearn.utils.validation import check_is_fitted

from sklearn_lld._labels import decisions
from sklearn_lld._labels.calibration import Calibration
from sklearn_lld._utils.blocks import count_rows, row_blocks, take_rows
from sklearn_lld._utils.validation import check_distributions, check_real, check_vector


class LabelPredictorMixin(RegressorMixin):
    """Gives decisions, quantiles and intervals to an estimator of distributions.

    The estimator sets `labels_` in `fit` and supplies `predict_distribution`. It may
    also set the other attributes below.
    """

    labels_: np.ndarray
    predict_distribution: Callable[[Any], np.ndarray]

    decision = "median"
    balance = 0.0
    label_frequencies_: np.ndarray  # Needed only for `balance`.
    scalar_target_ = True
    interval_tails_: np.ndarray | None = None  # Those of a `Calibration`.

    def predict(self, X: ArrayLike, return_distribution: bool = False) -> Any:
        """Predict a label for each row, or a distribution if fitted on those.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Features.
        return_distribution : bool, default=False
            Whether to return labels and distributions both. A `Pipeline` passes this
            on, which it cannot do for :meth:`predict_distribution`.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_labels)
            The label that `decision` and `balance` pick for each row. For a model
            fitted on distributions, unless `return_distribution`, the distributions.
        distributions : ndarray of shape (n_samples, n_labels)
            Probabilities of `labels_`. Only returned if `return_distribution`.
        """
        check_is_fitted(self)
        decisions.check_decision(self.decision, self.balance)
        if return_distribution:
            distributions = self.predict_distribution(X)
            return self._decide(distributions), distributions
        if self.scalar_target_:
            return self._summarise(X, self._decide)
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
            The first label at which the cumulative probability reaches each level.
        """
        levels = check_vector(np.atleast_1d(quantiles), "quantiles")
        if levels.min() < 0 or levels.max() > 1:
            raise ValueError(f"quantiles must be a list in [0, 1], got {quantiles!r}.")
        return self._summarise(
            X, lambda block: decisions.quantiles(block, self.labels_, levels)
        )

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
        coverage = check_real(coverage, "coverage", 0, 1, closed="neither")
        tail = Calibration(self.interval_tails_).tail(coverage)
        return self.predict_quantiles(X, [tail, 1 - tail])

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the R² of the predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Features.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            True labels or distributions, as in `fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.

        Returns
        -------
        float
            R², averaged over the columns for distributions.
        """
        y = y if self.scalar_target_ else check_distributions(y, "y")
        return super().score(X, y, sample_weight)

    def _decide(self, distributions: np.ndarray) -> np.ndarray:
        if self.balance:
            distributions = distributions / self.label_frequencies_**self.balance
        return decisions.decide(distributions, self.labels_, self.decision)

    def _summarise(
        self, X: Any, summary: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Apply `summary` to the predicted distributions, a block of rows at a time."""
        check_is_fitted(self)
        blocks = list(row_blocks(count_rows(X), len(self.labels_)))
        if len(blocks) < 2:
            return summary(self.predict_distribution(X))
        (X,) = indexable(X)
        return np.concatenate(
            [summary(self.predict_distribution(take_rows(X, rows))) for rows in blocks]
        )
