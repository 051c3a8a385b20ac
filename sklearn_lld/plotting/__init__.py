"""Displays in scikit-learn's style. They need Matplotlib: install the `plot` extra."""

from sklearn_lld.plotting._calibration import CalibrationDisplay
from sklearn_lld.plotting._capacity import CapacityDisplay
from sklearn_lld.plotting._distributions import DistributionDisplay
from sklearn_lld.plotting._errors import ErrorByRangeDisplay
from sklearn_lld.plotting._gallery import IdentificationCurveDisplay
from sklearn_lld.plotting._verification import VerificationCurveDisplay

__all__ = [
    "CalibrationDisplay",
    "CapacityDisplay",
    "DistributionDisplay",
    "ErrorByRangeDisplay",
    "IdentificationCurveDisplay",
    "VerificationCurveDisplay",
]
