"""Learning an ordered value from label distributions."""

from sklearn_lld.distribution._classifier import OrdinalLLDClassifier
from sklearn_lld.distribution._regressor import IISLLDRegressor
from sklearn_lld.distribution._search import IISLLDRegressorCV
from sklearn_lld.distribution._stacking.estimator import StackingLLDRegressor
from sklearn_lld.distribution._transformer import LabelDistributionTransformer

__all__ = [
    "IISLLDRegressor",
    "IISLLDRegressorCV",
    "LabelDistributionTransformer",
    "OrdinalLLDClassifier",
    "StackingLLDRegressor",
]
