"""An interval for the volume ratio, from refits that each leave out some identities."""

from collections.abc import Callable

import numpy as np
from scipy.stats import t as student_t
from tqdm.auto import tqdm


def leave_groups_out(
    refit: Callable[[np.ndarray], float], order: np.ndarray, n: int, verbose: bool
) -> np.ndarray:
    """Call `refit` on the identities in `order` less each of `n` groups of them."""
    groups = np.array_split(order, min(n, len(order)))
    resamples = []
    for group in tqdm(groups, desc="Resampling", disable=not verbose):
        rest = np.setdiff1d(order, group)
        try:
            resamples.append(refit(rest) if len(rest) > 1 else np.inf)
        except ValueError:  # Too little is left, so the interval has no end.
            resamples.append(np.inf)
    return np.array(resamples)


def jackknife_margin(resamples: np.ndarray, coverage: float) -> float:
    """Half the width of the interval."""
    if not np.isfinite(resamples).all():
        return np.inf
    dof = len(resamples) - 1
    return student_t.ppf((1 + coverage) / 2, dof) * np.sqrt(dof) * resamples.std()
