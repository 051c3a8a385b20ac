"""How many identities an embedding can tell apart."""

from sklearn_lld.capacity._estimator import GaussianCapacityEstimator

__all__ = ["GaussianCapacityEstimator"]
