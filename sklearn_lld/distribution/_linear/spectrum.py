"""Principal axes of the features, by whichever route their shape allows."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from sklearn_lld._utils.blocks import row_blocks

# The side of the largest matrix that is decomposed whole, which takes seconds. A
# sparse X has half the limit, as its fits are quick beside that.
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
    uncorrelated : bool
        False where X is too large to decompose, and most axes are only its columns.
    """

    mean: np.ndarray
    units: np.ndarray
    variances: np.ndarray
    axes: Any
    scores: np.ndarray | None = None
    uncorrelated: bool = True


def principal_axes(
    X: Any, weights: np.ndarray, centre: bool, units: np.ndarray | None = None
) -> Spectrum:
    """Decompose the covariance of X / units under row weights that sum to 1."""
    shift = np.zeros(X.shape[1])
    units = np.ones(X.shape[1]) if units is None else units
    if centre and sparse.issparse(X):
        X, shift = _shift_full_columns(X)
    mean = _mean(X, weights) if centre else shift
    if min(X.shape) > MAX_EXACT / (2 if sparse.issparse(X) else 1):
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
        variances = np.zeros(X.shape[1])
        for rows, columns in _tiles(X):
            centred = X[rows, columns] - mean[columns]
            variances[columns] += weights[rows] @ np.square(centred, out=centred)
        return variances
    X = _shift_full_columns(X)[0] if centre else X
    squares = weights @ X.astype(np.float64).power(2)
    return np.maximum(squares - centre * (weights @ X) ** 2, 0)


def _shift_full_columns(X: Any) -> tuple[Any, np.ndarray]:
    """Subtract one row from the columns that have no zeros, as their means may be huge.

    Sparse data are centred after squaring, which would lose such a column's variance.
    """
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
    offset = np.zeros(X.shape[1])
    for rows, columns in _tiles(X):
        offset[columns] += weights[rows] @ (X[rows, columns] - origin[columns])
    return origin + offset


def _tiles(X: np.ndarray, size: int = 2**16) -> Iterator[tuple[slice, slice]]:
    """The rows and columns of parts of a dense X that hold about `size` numbers."""
    for columns in row_blocks(X.shape[1], 1, 2048):
        for rows in row_blocks(len(X), columns.stop - columns.start, size):
            yield rows, columns


def times(X: Any, vectors: np.ndarray) -> np.ndarray:
    """`X @ vectors` in double precision, without a copy of an X that is in single."""
    if sparse.issparse(X) or X.dtype == np.float64:
        return X @ vectors
    product = np.zeros((len(X), *vectors.shape[1:]))
    for rows, columns in _tiles(X, 2**19):
        product[rows] += X[rows, columns] @ vectors[columns]
    return product


def _rounding_variance(X: Any, mean: np.ndarray) -> float:
    """What rounding can leave behind when sparse data are centred after squaring."""
    return X.shape[0] * _EPS * float(mean @ mean) if sparse.issparse(X) else 0.0


def _eigenpairs(matrix: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues that exceed `noise` and rounding error, and their vectors."""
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
            centred = X[:, columns] - mean[columns]
            centred *= 1 / units[columns]
            gram += centred @ centred.T
    root = np.sqrt(weights)[:, None]
    noise = _rounding_variance(X, mean / units)
    variances, vectors = _eigenpairs(gram * root * root.T, noise)
    mixture = root * vectors / np.sqrt(variances)
    if centre:
        # Coefficients that sum to zero cancel the mean, so X can stay as it is.
        mixture -= np.outer(weights, mixture.sum(axis=0))

    def to_features(along: np.ndarray) -> np.ndarray:
        return times(X.T, mixture @ along) / units[:, None]

    def to_axes(vectors: np.ndarray) -> np.ndarray:
        return mixture.T @ times(X, vectors / units[:, None])

    axes = _operator((X.shape[1], len(variances)), to_features, to_axes)
    return variances, axes, gram @ mixture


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
    covariances = covariance_times(leading)
    variances, rotation = _eigenpairs(leading.T @ covariances, noise)
    leading, rank = leading @ rotation, len(variances)

    columns = column_variances(X, weights, bool(mean.any())) / units**2
    # The leading axes are only nearly principal, so this cross term must be measured.
    shared = np.vecdot(leading, covariances @ rotation)
    remainder = columns - 2 * shared + leading**2 @ variances
    remainder[remainder <= noise / n_samples] = 0
    # A column within the leading axes leaves its rounding here, which must not look
    # like a gradient with no curvature.
    remainder = np.maximum(remainder, np.finfo(np.float32).eps * columns)

    # Both work on transposes, which is how the solver's arrays lie in memory.
    def to_features(along: np.ndarray) -> np.ndarray:
        own, basis = along[rank:].T, leading.astype(along.dtype, copy=False)
        return (own + (along[:rank].T - own @ basis) @ basis.T).T

    def to_axes(vectors: np.ndarray) -> np.ndarray:
        basis = leading.astype(vectors.dtype, copy=False)
        along = vectors.T @ basis
        return np.hstack([along, vectors.T - along @ basis.T]).T

    axes = _operator((n_features, rank + n_features), to_features, to_axes)
    return np.concatenate([variances, remainder]), axes, None, False


def _operator(
    shape: tuple[int, int], forward: Callable, transposed: Callable
) -> LinearOperator:
    """A matrix that is known by its products with other matrices."""
    return LinearOperator(
        shape,
        matvec=lambda vector: forward(vector.reshape(-1, 1)),
        rmatvec=lambda vector: transposed(vector.reshape(-1, 1)),
        matmat=forward,
        rmatmat=transposed,
        dtype=np.float64,
    )
