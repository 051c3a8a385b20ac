"""How many identities an embedding can tell apart."""

from sklearn_lld.capacity._gallery.audit import audit_identities
from sklearn_lld.capacity._gallery.comparison import compare_embeddings
from sklearn_lld.capacity._gallery.curves import (
    GallerySize,
    identification_curve,
    max_gallery_size,
)
from sklearn_lld.capacity._gallery.verification import (
    VerificationCurve,
    verification_curve,
)
from sklearn_lld.capacity._gaussian.estimator import GaussianCapacityEstimator

__all__ = [
    "GallerySize",
    "GaussianCapacityEstimator",
    "VerificationCurve",
    "audit_identities",
    "compare_embeddings",
    "identification_curve",
    "max_gallery_size",
    "verification_curve",
]
