"""Ridge regression that learns a penalty for each group of columns."""

import numpy as np
from scipy import linalg

# The penalties have all but settled by then.
N_UPDATES = 3
# Each group's penalty is drawn to the common one, as by this many degrees of freedom.
POOLING = 0.5
# The least penalty for each observation; it outweighs the rounding of a float32 Gram.
MIN_PENALTY = 1e-5


def fit_ridge(
    X: np.ndarray, y: np.ndarray, counts: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, float]:
    """Coefficients and intercept, with penalties from MacKay's evidence updates."""
    n = counts.sum()
    root = np.sqrt(counts, dtype=np.float32)
    centre, mean = (counts / n).astype(np.float32) @ X, counts @ y / n
    X, y = X - centre, (y - mean).astype(np.float32) * root
    X *= root[:, None]
    gram, moments, total = (X.T @ X).astype(float), (X.T @ y).astype(float), y @ y
    if not moments.any():
        return np.zeros(len(groups)), float(mean)

    floor = MIN_PENALTY * np.maximum(gram.diagonal(), n)
    # At first, the columns together are expected to explain a third of the variance.
    penalties = np.maximum(2 * gram.trace() / n, floor)
    for update in range(N_UPDATES + 1):
        factor = linalg.cholesky(gram + np.diag(penalties), True, check_finite=False)
        coef = linalg.cho_solve((factor, True), moments, check_finite=False)
        if update == N_UPDATES:
            break
        inverse = linalg.lapack.strtri(factor, lower=True)[0]
        dof = np.maximum(1 - penalties * np.einsum("ij,ij->j", inverse, inverse), 1e-6)
        squares = max(total - coef @ moments - penalties @ coef**2, 1e-6 * total)
        sizes = coef**2 * max(n - 1 - dof.sum(), 1) / squares
        own = (np.bincount(groups, dof) + POOLING) / (
            np.bincount(groups, sizes) + POOLING * sizes.sum() / dof.sum() + 1e-30
        )
        penalties = np.maximum(own[groups], floor)
    return coef, float(mean - centre @ coef)
