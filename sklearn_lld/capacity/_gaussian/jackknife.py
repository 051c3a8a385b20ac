"""An interval for the volume ratio, from refits that each leave out some identities."""

from contextlib import suppress

import numpy as np
from scipy.stats import t as student_t
from tqdm.auto import tqdm

from sklearn_lld.capacity._gaussian.model import Model, Sample, fit_model


def leave_groups_out(
    sample: Sample,
    model: Model,
    covariance_type: str,
    n_groups: int,
    rng: np.random.Generator,
    verbose: bool,
) -> np.ndarray:
    """The log10 volume ratio without each of some random groups of identities."""
    # Dealt in an order that the data set, so that names and row order do not count.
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
