"""From a distribution back to one label."""

import numpy as np

from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._utils.validation import check_option, check_real

_DECISIONS = {
    "mode": LabelDistributions._mode,
    "mean": LabelDistributions.mean,
    "median": LabelDistributions.median,
}


def check_decision(decision: str, balance: float = 0.0) -> None:
    check_option(decision, "decision", tuple(_DECISIONS))
    check_real(balance, "balance", 0, 1)


def decide(distributions: LabelDistributions, decision: str) -> np.ndarray:
    """One value for each row; shape (n,)."""
    return _DECISIONS[decision](distributions)
