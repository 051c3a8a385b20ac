"""Networks that project embeddings and model their noise, trained through skorch."""

from sklearn_lld.neural._projector import MDSProjector
from sklearn_lld.neural._student import UncertaintyStudent

__all__ = ["MDSProjector", "UncertaintyStudent"]
