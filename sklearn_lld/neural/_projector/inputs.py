"""From the user's rows, dense or sparse, to the inputs of the projector's network."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import norm
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.sparsefuncs import mean_variance_axis

from sklearn_lld._identities.audit import enforce, faults
from sklearn_lld._identities.packed import refuse_packed_bits
from sklearn_lld.neural._training import arrays

# A basis of twice the components, and no fewer axes than the default hidden layer has
# units, leaves the network room to improve on PCA.
MIN_BASIS = 128
# Finding a basis pays where it spares the network three columns in four.
MIN_REDUCTION = 4


def sample_rows(X: Any, size: int, rng: np.random.Generator) -> Any:
    """At most `size` rows, in their order, which suits a memmap."""
    return X[np.sort(rng.choice(X.shape[0], min(X.shape[0], size), replace=False))]


def as_compared(X: Any, metric: str) -> Any:
    """Rows in float64; under the cosine metric, of unit length."""
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
        if metric == "cosine":  # Empty rows, common in sparse data, stay at the origin.
            lengths = norm(X, axis=1)
            X = sparse.diags_array(1 / np.where(lengths, lengths, 1)) @ X
        return X
    X = arrays.as_double(X)
    if metric == "cosine":
        X = X / np.abs(X).max(axis=1, keepdims=True)  # Squares could overflow.
        X /= np.sqrt(np.einsum("ij,ij->i", X, X))[:, None]
    return X


def fit_scaling(rows: Any) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of each column, both (d,)."""
    if sparse.issparse(rows):
        mean, variances = mean_variance_axis(rows, axis=0)
        return mean, np.sqrt(variances)
    return arrays.location_and_scale(rows, "X")


def check_values(X: Any, rows: Any, deviations: np.ndarray, metric: str) -> None:
    """Refuse X if a few values or one column would rule its distances.

    `rows` are a sample of X as compared, and `deviations`, (d,), are their columns'.
    """
    scale = float(np.linalg.norm(deviations))
    if not sparse.issparse(rows):
        refuse_packed_bits(X)
        if _ruled_by_few(rows, scale, metric):
            enforce(faults(X))
    others = np.delete(deviations, deviations.argmax())
    if 0 < np.linalg.norm(others) < 1e-6 * scale:  # Lost in single precision.
        raise ValueError(
            f"Column {deviations.argmax()} of X varies a million times as much as the "
            "others, so it alone would decide the distances. Drop or rescale it."
        )


def _ruled_by_few(rows: np.ndarray, scale: float, metric: str) -> bool:
    """Whether outlying values would do harm; a long row or a mild outlier does none."""
    if metric == "cosine":  # One value is all of its row's direction.
        return max(rows.max(), -rows.min()) > 0.999
    steps = np.linalg.norm(np.diff(rows[:1000], axis=0), axis=1)
    return bool(np.median(steps) < scale / 10)


def fit_basis(rows: Any, chosen: np.ndarray, n_components: int, seed: int) -> Any:
    """Leading axes, (d, r), of the `chosen` rows if they are wide; else None."""
    size = max(MIN_BASIS, 2 * n_components)
    if rows.shape[1] <= MIN_REDUCTION * size:
        return None
    # Uncentred, so that sparse rows stay sparse; the mean takes one of the axes. Only
    # the leading ones must be accurate, which two iterations see to.
    return randomized_svd(rows[chosen], size, n_iter=2, random_state=seed)[2].T.copy()


def network_inputs(rows: Any, mean: np.ndarray, scale: float, basis: Any) -> np.ndarray:
    """Scaled rows, (n, d); or their coordinates and the length left, (n, r + 1)."""
    if basis is None:
        centered = (rows.toarray() if sparse.issparse(rows) else rows) - mean
        return np.divide(centered, scale, out=centered)
    if sparse.issparse(rows):
        coordinates = rows @ basis - mean @ basis
        squares = norm(rows, axis=1) ** 2 - 2 * (rows @ mean) + mean @ mean
    else:
        rows = rows - mean
        coordinates, squares = rows @ basis, np.einsum("ij,ij->i", rows, rows)
    left = np.maximum(squares - np.square(coordinates).sum(axis=1), 0)
    return np.column_stack([coordinates, np.sqrt(left)]) / scale
