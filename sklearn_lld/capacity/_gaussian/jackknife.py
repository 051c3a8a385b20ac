"""An interval for the volume ratio, from refits that each leave out some identities."""

from contextlib import suppress

import numpy as np
from scipy.stats import t as student_t
from tqdm.auto import tqdm

from sklearn_lld.capacity._gaussian.model import IdentityRows, Model, fit_model


def leave_groups_out(
    sample: IdentityRows,
    model: Model,
    covariance_type: str,
    n_groups: int,
    rng: np.random.Generator,
    verbose: bool,
) -> np.ndarray:
    """The log10 volume ratio without each of some random groups of identities.

    `model` is the fit of this `covariance_type` to all of `sample`. `rng` deals the
    identities into `n_groups`, and `verbose` shows a progress bar.
    """
    # Sorted by value before the shuffle, so that names and row order do not matter.
    means = (model.scatter.means - model.scatter.center) @ model.axes
    order = rng.permutation(np.argsort(np.vecdot(means, means)))
    groups = np.array_split(order, min(n_groups, len(order)))

    # Where too little is left for a refit, the interval has no end.
    resamples = np.full(len(groups), np.inf)
    for i, group in enumerate(tqdm(groups, desc="Resampling", disable=not verbose)):
        if len(order) - len(group) > 1:
            rest = sample.take(~np.isin(sample.ids, group))
            with suppress(ValueError):
                resamples[i] = fit_model(rest, covariance_type).volume.log10
    return resamples


def jackknife_margin(resamples: np.ndarray, coverage: float) -> float:
    """Half the width of the interval."""
    if not np.isfinite(resamples).all():
        return np.inf
    dof = len(resamples) - 1
    return student_t.ppf((1 + coverage) / 2, dof) * np.sqrt(dof) * resamples.std()
