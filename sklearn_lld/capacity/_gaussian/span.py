"""The columns and directions of X that count as dimensions."""

import numpy as np
from scipy.linalg import eigh, lapack, qr
from scipy.spatial import KDTree

from sklearn_lld._identities.means import cache_blocks
from sklearn_lld.capacity._gaussian.scatter import Scatter, remeasure_along

# A share of a variance below this is rounding error in a covariance matrix.
NEGLIGIBLE = 1e-12
# A share of the columns' noise variance below this does not survive 16-bit storage:
# bfloat16 rounds a value by up to 0.4%, which is about 1% of its noise.
FAINT = 1e-4


def varying_columns(scatter: Scatter) -> tuple[np.ndarray, np.ndarray]:
    """Indices and root mean squares of the columns that hold more than rounding."""
    columns = scatter.by_column()
    deviation = np.sqrt(np.maximum(columns.between + columns.within, 0))
    size = np.hypot(deviation, scatter.center)
    # Sums lose a few bits. The second term catches what PCA leaves beyond the rank;
    # its cap keeps a column in vast units, such as nanoseconds, from hiding the rest.
    rounding = 16 * np.finfo(np.float64).eps * (size + min(deviation.max(), 1e6))
    kept = np.flatnonzero(deviation > rounding)
    if not len(kept):
        raise ValueError("Every column of X is constant.")
    return kept, size[kept]


def distinct_columns(X: np.ndarray, scatter: Scatter) -> np.ndarray:
    """Indices of the varying columns that do not repeat an earlier one in any unit."""
    kept, _ = varying_columns(scatter)
    # Eight random sums of each column stand in for it, which spares a (d, d) matrix.
    rng = np.random.default_rng(0)
    sketch = np.zeros((8, X.shape[1]))
    for rows in cache_blocks(X):
        block = X[rows] - scatter.center
        sketch += rng.standard_normal((8, len(block))) @ block
    sketch = sketch[:, kept] * np.sign(sketch[0, kept])
    tree = KDTree((sketch / np.linalg.norm(sketch, axis=0)).T)
    repeats = tree.query_pairs(np.sqrt(NEGLIGIBLE), output_type="ndarray")[:, 1]
    return np.delete(kept, repeats)


def find_span(
    X: np.ndarray, ids: np.ndarray, scatter: Scatter
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A basis, (d, r), of the directions in which X varies by more than its rounding.

    Also the between and within covariance on that basis, both (r, r). Given a scatter
    of diagonals, it works in the span of the rows.
    """
    kept, size = varying_columns(scatter)
    tolerance = _precision(X) ** 2
    if scatter.within.ndim == 1:
        rows = (X[:, kept] - scatter.center[kept]) / size
        spanned, triangle = qr(rows.T, mode="economic")
        directions = spanned @ eigh(triangle @ triangle.T)[1]
    else:
        between, within = (
            matrix[np.ix_(kept, kept)] / np.outer(size, size)
            for matrix in (scatter.between, scatter.within)
        )
        # Unless some direction is near the rounding of X or of the sums, all are kept.
        margin = FAINT * np.diag(within) + 1e-9 * np.diag(between) + tolerance
        if lapack.dpotrf(within - np.diag(margin))[1] == 0:
            return np.eye(X.shape[1])[:, kept] / size, between, within
        directions = eigh(between + within)[1]

    basis = np.zeros((X.shape[1], directions.shape[1]))
    basis[kept] = directions / size[:, None]
    between, within = remeasure_along(basis, X, ids, scatter)
    _, pivots, rank, _ = lapack.dpstrf(between + within, tol=tolerance)
    kept = pivots[:rank] - 1
    block = np.ix_(kept, kept)
    kept = kept[_in_use(basis[:, kept], between[block], within[block], scatter)]
    return basis[:, kept], between[np.ix_(kept, kept)], within[np.ix_(kept, kept)]


def _in_use(
    basis: np.ndarray, between: np.ndarray, within: np.ndarray, scatter: Scatter
) -> np.ndarray:
    """Mask of the principal directions `basis`, less those an embedding leaves unused.

    A network often leaves directions that are faint and say little about identity.
    Counting them would make the bound depend on the precision that X was stored in.
    Directions that are faint only because the columns were mixed say as much as the
    rest, and stay.
    """
    total = between + (1 - scatter.noise_share) * within
    # Repeating a column spreads a direction over more columns and makes it look
    # stronger, so the limit rises with the number of columns for each direction.
    redundancy = basis.any(axis=1).sum() / basis.shape[1]
    faint = np.diag(total) < FAINT * redundancy * (
        scatter.by_column().within @ basis**2
    )
    order = np.ix_(*[np.argsort(faint, kind="stable")] * 2)
    (outer, failed), (inner, singular) = (
        lapack.dpotrf(matrix[order]) for matrix in (total, within)
    )
    if faint.any() and not (faint.all() or failed or singular):
        # What each direction adds to the log volume ratio, given those before it.
        gains = np.log(np.diag(outer) / np.diag(inner))
        n_strong = np.count_nonzero(~faint)
        if gains[n_strong:].mean() < gains[:n_strong].mean() / 2:
            return ~faint
    return np.ones_like(faint)


def _precision(X: np.ndarray) -> float:
    """Relative rounding error of X, judged by its values: a list has no dtype."""
    with np.errstate(over="ignore"):
        single = X.dtype == np.float32 or all(
            np.array_equal(X[rows], X[rows].astype(np.float32))
            for rows in cache_blocks(X)
        )
    # A few units in the last place, for the arithmetic that made X.
    return 3e-7 if single else 1e-14
