"""What a stack is asked to fit."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sklearn_lld._labels.target_types import TargetType


class Task(NamedTuple):
    """A stack's checked parameters and data.

    Attributes
    ----------
    X, groups, cv
        As the user gave them.
    y, points, weights : ndarray
        The target; one number for each row of it; the rows' weights.
    kind : TargetType
    estimators : dict
        Empty for the default regressors.
    final : estimator
        Unfitted, and the stack's own to fit.
    is_final_given : bool
        Whether the user chose it, so that it alone makes the distributions.
    rng : Generator
    run : callable
        `run_jobs`, with its options.
    """

    X: Any
    groups: Any
    cv: Any
    y: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    kind: TargetType
    estimators: dict[str, Any]
    final: Any
    is_final_given: bool
    rng: np.random.Generator
    run: Callable

    @property
    def is_exact(self) -> bool:
        return self.kind.scalar and not self.kind.uncertain
