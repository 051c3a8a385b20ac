"""How many identities an embedding can tell apart."""

from sklearn_lld.capacity._estimator import GaussianCapacityEstimator
from sklearn_lld.capacity._gallery import identification_curve, max_gallery_size

__all__ = ["GaussianCapacityEstimator", "identification_curve", "max_gallery_size"]
