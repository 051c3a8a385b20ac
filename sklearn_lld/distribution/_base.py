"""What both regressors do once they are fitted."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from sklearn_lld._labels import decisions as _decisions
from sklearn_lld._labels.targets import observation_counts
from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld._utils.saving import SavedModelMixin
from sklearn_lld._utils.validation import (
    check_distributions,
    check_features,
    check_numbers,
    check_option,
    check_real,
    check_target,
    check_weights,
)
from sklearn_lld.distribution._linear.softmax import softmax


class BaseLabelDistributionRegressor(SavedModelMixin, RegressorMixin, BaseEstimator):
    """Predictions from a fitted maximum-entropy model."""

    decision: str
    balance: float
    coef_: np.ndarray
    intercept_: np.ndarray
    labels_: np.ndarray
    label_frequencies_: np.ndarray
    scalar_target_: bool

    def predict(
        self, X: ArrayLike, return_distribution: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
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
        self._check_decision()
        if return_distribution:
            distributions = self.predict_distribution(X)
            return self._decide(distributions), distributions
        if self.scalar_target_:
            return self._summarise(X, self._decide)
        return self.predict_distribution(X)

    def predict_distribution(self, X: ArrayLike) -> np.ndarray:
        """Predict the probability of each label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Features.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            Rows that sum to 1, with columns in the order of `labels_`.
        """
        return self._summarise(X, lambda distributions: distributions)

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
        levels = check_numbers(
            np.atleast_1d(quantiles),
            ensure_2d=False,
            dtype=np.float64,
            input_name="quantiles",
        )
        if levels.ndim != 1 or levels.min() < 0 or levels.max() > 1:
            raise ValueError(f"quantiles must be a list in [0, 1], got {quantiles!r}.")
        return self._summarise(
            X, lambda block: _decisions.quantiles(block, self.labels_, levels)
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
        check_is_fitted(self)
        tail = self._tail(check_real(coverage, "coverage", 0, 1, closed="neither"))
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
        check_is_fitted(self)
        y = y if self.scalar_target_ else check_distributions(y, "y")
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _tail(self, coverage: float) -> float:
        """The probability that an interval leaves out on each side."""
        return (1 - coverage) / 2

    def _check_decision(self) -> None:
        check_option(self.decision, "decision", _decisions.DECISIONS)
        check_real(self.balance, "balance", 0, 1)

    def _check_features(self, X: Any, reset: bool) -> Any:
        X = check_features(
            self, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32]
        )
        if not sparse.issparse(X):
            return X
        # SciPy tidies a matrix in place on first use, which must not be the caller's.
        X = sparse.csr_array(X, copy=not X.has_canonical_format)
        X.sum_duplicates()
        return X

    def _check_training_data(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Any, np.ndarray, np.ndarray]:
        """Return the features, the labels or distributions, and each row's count."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is "
                "None."
            )
        features = self._check_features(X, reset=True)
        largest = float(max(features.max(), -features.min()))
        if largest and not 1e-100 < largest < 1e100:
            raise ValueError(
                f"The largest value in X is {largest:g}; rescale X so that it is "
                "between 1e-100 and 1e100."
            )
        target = check_target(y, "y")
        check_consistent_length(features, target)
        counts = observation_counts(check_weights(sample_weight, len(target)))
        return features, target, counts

    def _decide(self, distributions: np.ndarray) -> np.ndarray:
        if self.balance:
            distributions = distributions / self.label_frequencies_**self.balance
        return _decisions.decide(distributions, self.labels_, self.decision)

    def _distributions(self, X: Any) -> np.ndarray:
        """Of shape (n_samples, n_labels), for features that have been checked."""
        with np.errstate(over="ignore", invalid="ignore"):
            logits = self.coef_ @ X.T
            logits += self.intercept_[:, None]
            if not np.isfinite(logits.sum()):
                raise ValueError("X holds values too large for the fitted model.")
        return softmax(logits).T

    def _summarise(
        self, X: ArrayLike, summary: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Apply `summary` to the predicted distributions, a block of rows at a time."""
        check_is_fitted(self)
        features = self._check_features(X, reset=False)
        n_samples, n_features = features.shape
        row_size = max(
            len(self.labels_), 0 if sparse.issparse(features) else n_features
        )
        for rows in row_blocks(n_samples, row_size):
            block = summary(self._distributions(features[rows]))
            if rows.start == 0:
                result = np.empty((n_samples, *block.shape[1:]))
            result[rows] = block
        return result
