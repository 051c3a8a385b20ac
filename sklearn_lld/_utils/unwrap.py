"""Reach a model inside pipelines and searches."""

from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

TRANSFORMED_TARGET = (
    "A TransformedTargetRegressor cannot pass on intervals or distributions. Fit on y "
    "itself, whose grid follows any skew, or ask it for one quantile at a time, as in "
    "predict(X, quantiles=[0.95])."
)


def is_search(estimator: Any) -> bool:
    """Whether this is a search over another estimator, such as `GridSearchCV`."""
    return all(hasattr(estimator, name) for name in ("estimator", "refit", "cv"))


def final_model(estimator: Any) -> Any:
    """The model that makes the predictions, fitted or not."""
    return unwrap(estimator)[1]


def model_and_features(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Return the fitted model of distributions, and X as it reaches that model."""
    steps, model = unwrap(estimator)
    if isinstance(model, TransformedTargetRegressor):
        raise TypeError(TRANSFORMED_TARGET)
    if not hasattr(model, "predict_distribution"):
        raise TypeError(
            f"{type(model).__name__} does not predict label distributions; use a "
            "fitted estimator with predict_distribution, such as IISLLDRegressor, "
            "alone or in a Pipeline or a search."
        )
    for step in steps:
        X = step.transform(X)
    return model, X


def grid_and_distributions(estimator: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return a fitted model's grid and its distributions for X."""
    model, X = model_and_features(estimator, X)
    distributions = model.predict_distribution(X)
    return model.labels_, distributions


def unwrap(estimator: Any) -> tuple[list, Any]:
    """The transformers that X passes through, and the model after them."""
    if isinstance(estimator, Pipeline):
        steps = [step for _, step in estimator.steps[:-1] if hasattr(step, "transform")]
        later_steps, model = unwrap(estimator[-1])
        return steps + later_steps, model
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return unwrap(estimator.best_estimator_)
    if is_search(estimator):
        return unwrap(estimator.estimator)
    return [], estimator
