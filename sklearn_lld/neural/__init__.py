"""Networks that project embeddings and model their noise, trained through skorch."""

from sklearn_lld.neural._projector.estimator import MDSProjector
from sklearn_lld.neural._student.estimator import UncertaintyStudent

__all__ = ["MDSProjector", "UncertaintyStudent"]
