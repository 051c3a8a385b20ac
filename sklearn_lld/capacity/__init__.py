"""How many identities an embedding can tell apart."""

from sklearn_lld.capacity._gallery.curves import identification_curve, max_gallery_size
from sklearn_lld.capacity._gaussian.estimator import GaussianCapacityEstimator

__all__ = ["GaussianCapacityEstimator", "identification_curve", "max_gallery_size"]
