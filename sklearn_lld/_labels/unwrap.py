"""Reach a label distribution model inside pipelines and searches."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def grid_and_distributions(estimator: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return a fitted model's grid and its distributions for X."""
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            X = X if step in (None, "passthrough") else step.transform(X)
        return grid_and_distributions(estimator[-1], X)
    if isinstance(estimator, FrozenEstimator):
        return grid_and_distributions(estimator.estimator, X)
    if hasattr(estimator, "best_estimator_"):
        return grid_and_distributions(estimator.best_estimator_, X)
    if not hasattr(estimator, "predict_distribution"):
        raise TypeError(
            f"{type(estimator).__name__} does not predict label distributions; use a "
            "fitted IISLLDRegressor or IISLLDRegressorCV, alone or in a Pipeline or a "
            "search."
        )
    distributions = estimator.predict_distribution(X)
    return estimator.labels_, distributions
