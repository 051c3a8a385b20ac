"""Label distribution learning and embedding capacity, for scikit-learn."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._utils.saving import new_estimator as new_estimator
from sklearn_lld.capacity import GaussianCapacityEstimator
from sklearn_lld.distribution import (
    IISLLDRegressor,
    IISLLDRegressorCV,
    LabelDistributionTransformer,
    OrdinalLLDClassifier,
    StackingLLDRegressor,
)

if TYPE_CHECKING:
    from sklearn_lld.neural import MDSProjector, UncertaintyStudent

__version__ = "0.3.0"

__all__ = [
    "GaussianCapacityEstimator",
    "IISLLDRegressor",
    "IISLLDRegressorCV",
    "LabelDistributionTransformer",
    "LabelDistributions",
    "MDSProjector",
    "OrdinalLLDClassifier",
    "StackingLLDRegressor",
    "UncertaintyStudent",
]

# Importing torch takes seconds, so these load on first use.
_NEURAL = ("MDSProjector", "UncertaintyStudent")


def __getattr__(name: str) -> Any:
    if name in _NEURAL:
        return getattr(import_module("sklearn_lld.neural"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_NEURAL})
