"""Choose a grid that follows the data."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d

from sklearn_lld._labels.grid import Grid, check_labels, check_within, default_steps

# Up to MAX_LEVELS values that recur are the grid themselves. So are up to MAX_STEPS
# multiples of one step, which is enough for any age in years.
MAX_LEVELS, MAX_STEPS = 20, 150
# It takes this many rows to show that a value, or a far group, is no accident.
EVIDENT = 5
# The number of labels for a continuous y; each then holds about 1% of the rows.
N_LABELS = 96
# This share of them is spaced by quantiles, and the rest evenly, for thin tails.
QUANTILE_SHARE = 0.5
# A gap is wide at this many times its neighbours, which a heavy tail seldom gives.
WIDE_GAP = 30
# A label is an atom if the default spread would move this share of all rows off it.
MAX_BLUR = 0.01


def resolve_grid(
    labels: ArrayLike | None, y: np.ndarray, counts: np.ndarray, strays: bool = False
) -> Grid:
    """The grid of the given `labels`, or for None one that follows y.

    Row i counts `counts[i]` times. A few values far from all others get labels only if
    `strays` is true, as a mean needs them to.
    """
    values, index = np.unique(y[counts > 0], return_inverse=True)
    # Rounded, so that equivalent weights fall on the same side of every threshold.
    counts = np.bincount(index, counts[counts > 0]).astype(np.float32).astype(float)
    if labels is not None:
        given = check_labels(labels)
        check_within(values, given)
        return _set_atoms_apart(Grid.of(given), values, counts)
    if np.abs(values).max() > 1e150:
        raise ValueError("y holds values too large to square; rescale it.")
    if len(values) == 1:
        return Grid.of(values)

    n_strays = 0.0
    if not strays:
        values, counts, n_strays = _drop_strays(values, counts)
    wide = _wide_gaps(values)
    scale = _find_scale(values, counts, wide)
    chosen = _place_labels(values, counts, wide) if scale is None else scale
    # An end that many rows share is a true limit, which new rows will not pass.
    n_rare_ends = np.sum(counts[[0, -1]] < (1.5 if _is_complete(counts) else EVIDENT))
    grid = Grid.of(chosen)._replace(
        segments=np.searchsorted(values[:-1][wide], chosen),
        n_beyond=n_strays + n_rare_ends,
    )
    grid = _set_atoms_apart(grid, values, counts)
    return _widen_cells(grid, _is_whole(values)) if scale is None else grid


def _is_whole(values: np.ndarray) -> bool:
    return np.array_equal(values, values.round())


def _is_complete(counts: np.ndarray) -> bool:
    """Whether a new row is unlikely to bring a new value."""
    # By Good and Turing, that chance is the share of rows whose value was seen once.
    return bool(counts[counts < 1.5].sum() <= 0.05 * counts.sum())


def _typical_range(values: np.ndarray) -> float:
    """What sorted values would span, were they as dense throughout as most are."""
    return 20 * float(np.median(np.diff(np.quantile(values, np.linspace(0, 1, 21)))))


def _wide_gaps(values: np.ndarray) -> np.ndarray:
    """Which gaps between sorted values set a code or a far minority apart."""
    gaps = np.diff(values)
    if len(gaps) < 5:  # Too few to have a typical size, other than the smallest.
        return gaps > WIDE_GAP * gaps.min()
    wide = gaps > _typical_range(values)
    around = gaps.take(np.flatnonzero(wide)[:, None] + np.arange(-4, 5), mode="wrap")
    wide[wide] = gaps[wide] > WIDE_GAP * np.median(around, axis=1)
    return wide


def _drop_strays(
    values: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Leave out a stray row or two beyond a wide gap, and say how many that was.

    Too few to learn from, such typing errors would be predicted for the rows near them.
    """
    few = min(EVIDENT - 0.5, max(1.5, 0.05 * counts.sum()))
    wide, below = _wide_gaps(values), counts.cumsum()[:-1]
    first = np.flatnonzero(wide & (below < few)).max(initial=-1) + 1
    last = np.flatnonzero(wide & (counts.sum() - below < few)).min(initial=len(wide))
    kept = slice(first, last + 1) if first < last else slice(None)
    return values[kept], counts[kept], counts.sum() - counts[kept].sum()


def _find_scale(
    values: np.ndarray, counts: np.ndarray, wide: np.ndarray
) -> np.ndarray | None:
    """The values that y can take, if they are few: ratings, doses, whole years.

    `values` are the distinct ones, sorted, `counts` their rows, and `wide` tells which
    gaps between them are wide.
    """
    complete = _is_complete(counts)
    if complete and len(values) <= MAX_LEVELS:
        return values
    gaps = np.diff(values)
    if len(values) <= MAX_STEPS and gaps[~wide].max() < MAX_STEPS * gaps.min():
        whole = _is_whole(values) and gaps[~wide].max() < 2**53
        unit = np.gcd.reduce(gaps[~wide].astype(np.int64)) if whole else gaps.min()
        if counts.sum() < EVIDENT:  # A few values may share a step by chance.
            unit = 1 if whole else unit / MAX_STEPS
        steps = np.where(wide, 1, gaps / unit)
        regular = np.allclose(steps, steps.round(), rtol=1e-3)
        # A hole between well-filled values is no accident, and gets no label.
        steps = np.where(
            np.minimum(counts[1:], counts[:-1]) < 2 * EVIDENT, steps.round(), 1
        )
        if regular and steps.sum() < MAX_STEPS:
            places = np.r_[0, steps.cumsum()].astype(int)
            scale = np.interp(np.arange(places[-1] + 1), places, values)
            # Rounded, so that a value that was not seen is 0.3 and not 0.30000001.
            scale = scale.round(5 - int(np.log10(unit)))
            scale[places] = values
            return scale
    return values if complete and len(values) <= N_LABELS else None


def _place_labels(
    values: np.ndarray, counts: np.ndarray, wide: np.ndarray
) -> np.ndarray:
    """Labels where the rows are, from the least value to the greatest."""
    shares = counts / counts.sum()
    common = (shares > MAX_BLUR) & (counts >= EVIDENT)
    # One value needs one label, however common, and an empty stretch needs few.
    shares = np.minimum(shares, 1 / min(N_LABELS, len(values)))
    rows = shares[1:] + shares[:-1]
    room = np.where(wide, 0, np.minimum(np.diff(values), _typical_range(values)))
    steps = (
        QUANTILE_SHARE * rows / rows.sum() + (1 - QUANTILE_SHARE) * room / room.sum()
    )
    axis, ends = np.r_[0, steps.cumsum()], np.r_[True, wide] | np.r_[wide, True]
    # A few knots, closer in the tails, keep the sample's noise out of the spacing.
    knots = np.searchsorted(axis, np.sin(np.linspace(0, np.pi / 2, 20)[:-1]) ** 2)
    knots = np.union1d(knots, np.flatnonzero(ends))
    labels = np.interp(np.linspace(0, 1, N_LABELS)[1:-1], axis[knots], values[knots])
    labels = labels[~wide[np.searchsorted(values[1:-1], labels)]]
    return np.union1d(
        labels.round() if _is_whole(values) else labels, values[ends | common]
    )


def _set_atoms_apart(grid: Grid, values: np.ndarray, counts: np.ndarray) -> Grid:
    """Give a segment of its own to each label that the default spread would drain."""
    n, index = counts.sum(), grid.locate(values)
    # To within single precision, a value is its label.
    exact = np.isclose(values, grid.labels[index], 1e-6, 0)
    shares = np.bincount(index, counts * exact, len(grid.labels)) / n
    limit = MAX_BLUR + 2 * np.sqrt(shares / n)
    atoms = np.zeros(len(shares), bool)
    while (rest := np.flatnonzero(~atoms)).size > 1:
        blurred = gaussian_filter1d(shares[rest], default_steps(len(shares)))
        drained = shares[rest] - blurred > limit[rest]
        if not drained.any():
            break
        atoms[rest[drained]] = True
    return grid._replace(segments=np.where(atoms, -atoms.cumsum(), grid.segments))


def _widen_cells(grid: Grid, whole: bool) -> Grid:
    """Let each label but an atom stand for the values up to the next label's."""
    labels, atoms = grid.labels, grid.segments < 0
    left, right = labels[:-1], labels[1:]
    middle = (left + right) / 2
    top = np.where(atoms[1:], right - whole, np.floor(middle) if whole else middle)
    bottom = np.where(
        atoms[:-1], left + whole, np.floor(middle) + 1 if whole else middle
    )
    beside_atom = (atoms[1:] | atoms[:-1]) & (right - left <= _typical_range(labels))
    joined = (np.diff(grid.segments) == 0) | beside_atom
    cells = np.c_[labels, labels]
    cells[:-1, 1] = np.where(joined & ~atoms[:-1], top, left)
    cells[1:, 0] = np.where(joined & ~atoms[1:], bottom, right)
    return grid._replace(cells=cells)
