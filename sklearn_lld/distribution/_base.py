"""What the estimators of the linear model share."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from sklearn_lld._labels.grid import Grid
from sklearn_lld._labels.observations import Sample
from sklearn_lld._labels.predictor import LabelPredictorMixin
from sklearn_lld._labels.target_types import read_target
from sklearn_lld._utils.saving import SavedModelMixin
from sklearn_lld._utils.validation import check_features, check_weights
from sklearn_lld.distribution._fitting import FittedRegressor
from sklearn_lld.distribution._linear.softmax import predict_distribution


class BaseLinearRegressor(SavedModelMixin, LabelPredictorMixin, BaseEstimator):
    """Input checks and distributions of the maximum-entropy model."""

    intercept_: np.ndarray
    n_features_in_: int
    rater_bias_: np.ndarray | None
    rater_std_: np.ndarray | None

    @property
    def coef_(self) -> np.ndarray:
        """The weights of each label, of shape (n_labels, n_features)."""
        # Only the columns in use are stored: hashed text leaves nearly all empty.
        if len(self._columns) == self.n_features_in_:
            return self._coef
        coef = np.zeros((len(self._coef), self.n_features_in_))
        coef[:, self._columns] = self._coef
        return coef

    @coef_.setter
    def coef_(self, coef: np.ndarray) -> None:
        self._coef, self._columns = coef, np.arange(coef.shape[1])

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
        check_is_fitted(self)
        features = self._check_features(X, reset=False)
        if len(self._columns) < self.n_features_in_:
            features = features[:, self._columns]
        return predict_distribution(features, self._coef, self.intercept_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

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
    ) -> Sample:
        target = read_target(y, self.target_type)
        features = self._check_features(X, reset=True)
        largest = float(max(features.max(), -features.min()))
        if largest and not 1e-100 < largest < 1e100:
            raise ValueError(
                f"The largest value in X is {largest:g}; rescale X so that it is "
                "between 1e-100 and 1e100."
            )
        check_consistent_length(features, target)
        return Sample.of(features, target, check_weights(sample_weight, len(target)))

    def _adopt(self, fitted: FittedRegressor) -> Self:
        """Take the result of a fit as this estimator's own."""
        fit, targets = fitted.fit, fitted.fit.targets
        self._coef, self._columns = fit.coef, fit.columns
        self.intercept_, self.n_effective_ = fit.intercept, fitted.n_effective
        self.alpha_, self.smoothness_ = fit.alpha, fit.smoothness
        self.feature_scale_, self.n_features_in_ = fit.units, len(fit.units)
        self.labels_, self.cells_ = targets.grid.labels, targets.grid.cells
        self.n_iter_, self.scalar_target_ = fit.n_iter, fitted.scalar_target
        # Without the floor, `balance` would let labels that have no data win.
        floor = 1 / targets.counts.sum()
        self.label_frequencies_ = np.maximum(targets.frequencies, floor)
        errors = getattr(targets, "rater_errors", None)
        self.rater_bias_, self.rater_std_ = (None, None) if errors is None else errors
        self.interval_tails_, self.max_coverage_ = fitted.calibration
        return self

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        state.setdefault("target_type", "auto")
        if version == 1 and "coef_" in state:
            state.setdefault("interval_tails_", None)
            state.update(
                _coef=(coef := state.pop("coef_")),
                _columns=np.arange(coef.shape[1]),
                cells_=Grid.of(state["labels_"]).cells,
                feature_scale_=np.ones(coef.shape[1]),
                max_coverage_=1.0,
                rater_bias_=None,
                rater_std_=None,
            )
        if version == 2 and "labels_" in state:
            state["n_effective_"] = None
