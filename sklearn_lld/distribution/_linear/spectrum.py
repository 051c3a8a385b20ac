"""Principal axes of the features, by whichever route their shape allows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from sklearn_lld._utils.blocks import row_blocks

# The side of the largest matrix that is decomposed whole, which takes seconds.
MAX_EXACT = 3000
_EPS = np.finfo(np.float64).eps


class Spectrum(NamedTuple):
    """Axes along which the features are uncorrelated.

    Attributes
    ----------
    mean : ndarray of shape (n_features,)
        Zero if the features are not centred.
    units : ndarray of shape (n_features,)
        What each feature is divided by, once centred.
    variances : ndarray of shape (n_axes,)
    axes : ndarray or LinearOperator of shape (n_features, n_axes)
    scores : ndarray of shape (n_samples, n_axes) or None
        `(X - mean) / units @ axes`, where finding the axes gave it for free.
    """

    mean: np.ndarray
    units: np.ndarray
    variances: np.ndarray
    axes: Any
    scores: np.ndarray | None = None


def principal_axes(
    X: Any, weights: np.ndarray, centre: bool, units: np.ndarray | None = None
) -> Spectrum:
    """Decompose the covariance of X / units under row weights that sum to 1."""
    shift = np.zeros(X.shape[1])
    units = np.ones(X.shape[1]) if units is None else units
    if centre and sparse.issparse(X):
        X, shift = _shift_full_columns(X)
    mean = _mean(X, weights) if centre else shift
    if min(X.shape) > MAX_EXACT:
        found = _leading_axes(X, weights, mean, units)
    elif X.shape[0] < X.shape[1]:
        found = _axes_from_gram(X, weights, mean, units, centre)
    else:
        found = _axes_from_covariance(X, weights, mean, units)
    return Spectrum(mean + shift, units, *found)


def drop_empty_columns(X: Any) -> tuple[Any, np.ndarray]:
    """X without the empty columns that hashed text leaves, and the columns kept."""
    if not sparse.issparse(X):
        return X, np.arange(X.shape[1])
    kept = np.union1d(X.indices, 0)
    indices = np.searchsorted(kept, X.indices)
    return sparse.csr_array((X.data, indices, X.indptr), (X.shape[0], len(kept))), kept


def column_variances(X: Any, weights: np.ndarray, centre: bool = True) -> np.ndarray:
    """Each column's variance under weights that sum to 1, or else its mean square."""
    if not sparse.issparse(X):
        mean = _mean(X, weights) if centre else np.zeros(X.shape[1])
        blocks = row_blocks(len(X), X.shape[1], 2**16)
        return np.sum([weights[rows] @ (X[rows] - mean) ** 2 for rows in blocks], 0)
    X = _shift_full_columns(X)[0] if centre else X
    squares = weights @ X.astype(np.float64).power(2)
    return np.maximum(squares - centre * (weights @ X) ** 2, 0)


def _shift_full_columns(X: Any) -> tuple[Any, np.ndarray]:
    """Move columns that have no zeros near to zero, lest their means drown the rest."""
    full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    shift = X[[0]].toarray()[0].astype(np.float64) * full
    if full.any():
        X = sparse.csr_array((X.data - shift[X.indices], X.indices, X.indptr), X.shape)
    return X, shift


def _mean(X: Any, weights: np.ndarray) -> np.ndarray:
    if sparse.issparse(X):
        return weights @ X
    # Measured from a row, a constant column's mean is exact and its variance zero.
    origin = X[weights.argmax()].astype(np.float64)
    blocks = row_blocks(len(X), X.shape[1], 2**18)
    return origin + sum(weights[rows] @ (X[rows] - origin) for rows in blocks)


def _rounding_variance(X: Any, mean: np.ndarray) -> float:
    """What rounding can leave behind when sparse data are centred after squaring."""
    return X.shape[0] * _EPS * float(mean @ mean) if sparse.issparse(X) else 0.0


def _eigenpairs(matrix: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """Those that stand clear of rounding error."""
    values, vectors = np.linalg.eigh(matrix)
    keep = values > max(16 * _EPS * values[-1], noise)
    return values[keep], vectors[:, keep]


def _axes_from_covariance(
    X: Any, weights: np.ndarray, mean: np.ndarray, units: np.ndarray
) -> tuple:
    root = np.sqrt(weights)[:, None]
    if sparse.issparse(X):
        scaled = X.multiply(root).tocsr()
        covariance = (scaled.T @ scaled).toarray() - np.outer(mean, mean)
    else:
        covariance = np.zeros((X.shape[1], X.shape[1]))
        for rows in row_blocks(*X.shape):
            scaled = X[rows] - mean
            scaled *= root[rows]
            covariance += scaled.T @ scaled
    noise = _rounding_variance(X, mean / units)
    return _eigenpairs(covariance / units / units[:, None], noise)


def _axes_from_gram(
    X: Any, weights: np.ndarray, mean: np.ndarray, units: np.ndarray, centre: bool
) -> tuple:
    """With fewer rows than columns, each axis is a combination of the rows."""
    if sparse.issparse(X):
        Z, middle = X.multiply(1 / units).tocsr(), mean / units
        overlap = Z @ middle
        gram = (Z @ Z.T).toarray() - overlap - overlap[:, None] + middle @ middle
    else:
        gram = np.zeros((len(X), len(X)))
        for columns in row_blocks(*X.T.shape):
            centred = (X[:, columns] - mean[columns]) / units[columns]
            gram += centred @ centred.T
    root = np.sqrt(weights)[:, None]
    noise = _rounding_variance(X, mean / units)
    variances, vectors = _eigenpairs(gram * root * root.T, noise)
    mixture = root * vectors / np.sqrt(variances)
    if centre:
        # Coefficients that sum to zero cancel the mean, so X can stay as it is.
        mixture -= np.outer(weights, mixture.sum(axis=0))
    rows = aslinearoperator(sparse.diags_array(1 / units)) @ aslinearoperator(X.T)
    return variances, rows @ aslinearoperator(mixture), gram @ mixture


def _leading_axes(
    X: Any, weights: np.ndarray, mean: np.ndarray, units: np.ndarray
) -> tuple:
    """The strongest axes, then one for each column less its part along them.

    Only the first kind are truly uncorrelated. That affects the speed of a fit and its
    choice of penalties, but not the optimum for given penalties.
    """
    n_samples, n_features = X.shape
    is_sparse = sparse.issparse(X)
    blocks = [slice(None)] if is_sparse else list(row_blocks(*X.shape))

    def covariance_times(vectors: np.ndarray) -> np.ndarray:
        vectors = vectors / units[:, None]
        product, offset = np.zeros_like(vectors), mean @ vectors
        for rows in blocks:
            scores = (X[rows] @ vectors - offset) * weights[rows, None]
            product += X[rows].T @ scores - np.outer(mean, scores.sum(axis=0))
        return product / units[:, None]

    # Few enough that using them costs less than a product with X.
    n_entries = X.count_nonzero() if is_sparse else np.count_nonzero(X)
    rank = int(np.clip(n_entries / n_features / 8, 8, 256))
    leading = np.random.default_rng(0).standard_normal((n_features, rank))
    # randomized_svd would need X weighted and centred, and so copied or made dense.
    for _ in range(3):
        leading = np.linalg.qr(covariance_times(leading))[0]
    noise = _rounding_variance(X, mean / units)
    variances, rotation = _eigenpairs(leading.T @ covariance_times(leading), noise)
    leading, rank = leading @ rotation, len(variances)

    columns = column_variances(X, weights, bool(mean.any())) / units**2
    remainder = columns - leading**2 @ variances
    remainder[remainder <= noise / n_samples] = 0

    def to_features(along: np.ndarray) -> np.ndarray:
        return along[rank:] + leading @ (along[:rank] - leading.T @ along[rank:])

    def to_axes(vectors: np.ndarray) -> np.ndarray:
        along = leading.T @ vectors
        return np.concatenate([along, vectors - leading @ along])

    axes = LinearOperator(
        (n_features, rank + n_features),
        matvec=to_features,
        matmat=to_features,
        rmatvec=to_axes,
        rmatmat=to_axes,
        dtype=np.float64,
    )
    return np.concatenate([variances, remainder]), axes
