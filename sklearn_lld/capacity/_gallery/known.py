"""Notice that a fitted matcher is asked about the identities it was fitted on."""

from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

from sklearn_lld._identities.audit import warn_user
from sklearn_lld._identities.means import identity_means
from sklearn_lld._identities.sampling import some
from sklearn_lld.capacity._gaussian.estimator import GaussianCapacityEstimator

# Identities looked for: enough to show that a tenth of all are known.
N_SOUGHT = 256


def warn_if_known(model: Any, X: np.ndarray, ids: np.ndarray) -> None:
    """Warn if many identities of X lie far nearer to one fitted mean than to the next.

    Names cannot tell, since two data sets may both count from 0.
    """
    if not isinstance(model, GaussianCapacityEstimator) or len(model.means_) < 3:
        return
    rows = np.flatnonzero(np.isin(ids, some(np.arange(ids.max() + 1), N_SOUGHT)))
    means = identity_means(X[rows], np.unique(ids[rows], return_inverse=True)[1])
    fitted, sought = (
        (points - model.location_) @ model.scalings_ for points in (model.means_, means)
    )
    search = NearestNeighbors(algorithm="brute").fit(fitted)
    # To the other fitted identities, each of them is as a new person would be.
    _, nearest, second = search.kneighbors(some(fitted, N_SOUGHT), 3)[0].T ** 2
    usual = np.quantile(nearest / np.where(second > 0, second, 1), 0.02)
    nearest, second = search.kneighbors(sought, 2)[0].T ** 2
    known = nearest < second * max(usual / 2, 1e-6)
    if known.sum() > 3 + len(known) * (0.05 + 3 / len(fitted)):
        warn_user(
            "metric was fitted on the people that it is asked about: it recognises "
            f"{known.mean():.0%} of them. It knows their rows, so the result is too "
            "good. Fit it on other people. check_rows=False skips this check."
        )
