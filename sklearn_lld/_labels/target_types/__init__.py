"""What y may hold: labels, distributions, or labels that are known only roughly."""

from typing import Any

import numpy as np

from sklearn_lld._labels.target_types.base import TargetType
from sklearn_lld._labels.target_types.estimates import Estimates, Ratings
from sklearn_lld._labels.target_types.exact import Distributions, Labels
from sklearn_lld._labels.target_types.ranges import CENSORED_TIMES, Ranges
from sklearn_lld._utils.validation import check_option

_NAMED: dict[str, TargetType] = {
    "distribution": Distributions(),
    "range": Ranges(),
    "mean_std": Estimates(),
    "ratings": Ratings(),
}


def target_type_of(name: str, y: Any) -> TargetType:
    """The type that an estimator's `target_type` means for this y, checked or not."""
    check_option(name, "target_type", ("auto", *_NAMED))
    if name != "auto":
        return _NAMED[name]
    return Labels() if np.shape(y)[1:] in [(), (1,)] else Distributions(guessed=True)


def read_target(y: Any, name: str) -> np.ndarray:
    """Return labels (n,), rows that sum to 1, or the columns of an uncertain type."""
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None."
        )
    if getattr(getattr(y, "dtype", None), "names", None):  # As scikit-survival has it.
        raise ValueError(f"y is an array of records, not of numbers. {CENSORED_TIMES}.")
    return target_type_of(name, y if hasattr(y, "shape") else np.asarray(y)).check(y)
