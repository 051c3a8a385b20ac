"""Displays in scikit-learn's style. They need Matplotlib: install the `plot` extra."""

from sklearn_lld.plotting._capacity import CapacityDisplay
from sklearn_lld.plotting._gallery import IdentificationCurveDisplay

__all__ = ["CapacityDisplay", "IdentificationCurveDisplay"]
