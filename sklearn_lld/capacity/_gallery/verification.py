"""One-to-one matching: false matches against false non-matches."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from tqdm.auto import tqdm

from sklearn_lld._utils.validation import check_numbers, check_real, private_rng
from sklearn_lld.capacity._gallery.experiment import interval
from sklearn_lld.capacity._gallery.matchers import TIE, Metric, just_above
from sklearn_lld.capacity._gallery.sample import Sample
from sklearn_lld.capacity._gallery.trials import probe_blocks

# Thresholds from each kind of pair. With more pairs, rates are resolved to under 1%.
N_THRESHOLDS = 2048
# The thresholds are chosen among this many mated pairs, and among the pairs of as many
# rows as there are thresholds.
N_PILOT = 2**16
# Beyond this many pairs of two identities, only the nearest are all counted, and the
# others through a sample of this size, which is exact to a few parts in 10,000.
N_COUNTED = 2**25


@dataclass(frozen=True, eq=False)
class VerificationCurve:
    """Error rates of one-to-one matching, as :func:`verification_curve` gives them.

    Attributes
    ----------
    thresholds : ndarray of shape (n_thresholds,)
        From strict to lenient, in the matcher's own units. Accept a distance at or
        below a threshold, or a similarity at or above it.
    fmr : ndarray of shape (n_thresholds,)
        False match rate: the share of pairs of two identities that are accepted.
    fnmr : ndarray of shape (n_thresholds,)
        False non-match rate: the share of pairs of one identity that are rejected.
    eer : float
        Equal error rate, where the two cross.
    eer_interval : tuple of two floats
        Ends of its interval.
    min_fmr : float
        The lowest rate above 0 that the sample can show: one of its pairs.

    Examples
    --------
    >>> from sklearn_lld.capacity import verification_curve
    >>> from sklearn_lld.datasets import make_identities
    >>> people = make_identities(200, 4, 16, random_state=0)
    >>> curve = verification_curve(people.data, people.target)
    >>> curve.threshold_at([1e-3, 1e-2]).round(1)
    array([3.1, 3.8])
    """

    thresholds: np.ndarray
    fmr: np.ndarray
    fnmr: np.ndarray
    eer: float
    eer_interval: tuple[float, float]
    min_fmr: float
    _coverage: float = field(repr=False)
    # FMR and FNMR under each weighting, (2, 1 + n_resamples, n_thresholds).
    _rates: np.ndarray = field(repr=False)

    def fnmr_at(
        self, fmr: ArrayLike, *, return_interval: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the lowest false non-match rate with a false match rate up to `fmr`.

        Parameters
        ----------
        fmr : float or array-like
            Rates from `min_fmr` to 1, or 0 for no false match in the sample.
        return_interval : bool, default=False
            Whether to return also the ends of an interval, which allows for the
            uncertainty of the threshold.

        Returns
        -------
        fnmr : float or ndarray of the shape of `fmr`
            The rate.
        lower, upper : float or ndarray of the shape of `fmr`
            Ends of its interval; only if `return_interval` is true.
        """
        last = partial(_last_within, self._check_rates(fmr))
        fnmr, *resamples = (
            row[last(rates)] for rates, row in zip(*self._rates, strict=True)
        )
        if not return_interval:
            return fnmr
        lower, upper = interval(np.array(resamples), fnmr, self._coverage)
        return fnmr, lower, upper

    def threshold_at(self, fmr: ArrayLike) -> np.ndarray:
        """Give the most lenient threshold with a false match rate up to `fmr`.

        Parameters
        ----------
        fmr : float or array-like
            Rates from `min_fmr` to 1, or 0 for no false match in the sample.

        Returns
        -------
        threshold : float or ndarray of the shape of `fmr`
            In the matcher's own units.
        """
        return self.thresholds[_last_within(self._check_rates(fmr), self.fmr)]

    def _check_rates(self, fmr: ArrayLike) -> np.ndarray:
        rates = check_numbers(np.reshape(fmr, (-1, 1)), dtype=float, input_name="fmr")
        if rates.min() < 0 or rates.max() > 1:
            raise ValueError(f"fmr must lie between 0 and 1, got {fmr!r}.")
        if ((rates > 0) & (rates < self.min_fmr)).any():
            raise ValueError(
                f"The sample cannot show an fmr below {self.min_fmr:.2g}, which is one "
                f"of its pairs; got {fmr!r}. Add identities."
            )
        return rates.reshape(np.shape(fmr))


def verification_curve(
    X: ArrayLike,
    y: ArrayLike,
    *,
    metric: Metric = "euclidean",
    coverage: float = 0.9,
    n_resamples: int = 200,
    random_state: int | np.random.RandomState | None = 0,
    verbose: bool = False,
) -> VerificationCurve:
    """Count the errors of deciding whether two rows show one identity.

    Every pair of rows counts once, as in :func:`sklearn.metrics.det_curve`, but pairs
    are never all held in memory. Since pairs that share an identity are not
    independent, intervals resample identities.

    Parameters
    ----------
    X, y : array-like
        Embeddings and their identities, as in :func:`identification_curve`.
    metric : str, callable or estimator, default="euclidean"
        How rows are compared, as in :func:`identification_curve`.
    coverage : float, default=0.9
        Probability that an interval holds the population's rate.
    n_resamples : int, default=200
        Number of random reweightings of the identities behind the intervals.
    random_state : int, RandomState instance or None, default=0
        Seed of the resampling and of the choice of thresholds.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    curve : VerificationCurve
        With `thresholds`, `fmr`, `fnmr`, `eer` and the method `fnmr_at`.

    See Also
    --------
    sklearn_lld.plotting.VerificationCurveDisplay : Its DET plot.

    Examples
    --------
    >>> from sklearn_lld.capacity import verification_curve
    >>> from sklearn_lld.datasets import make_identities
    >>> people = make_identities(200, 4, 16, random_state=0)
    >>> curve = verification_curve(people.data, people.target)
    >>> print(f"{curve.eer:.2f} {curve.fnmr_at(1e-3):.1f}")
    0.01 0.2
    """
    coverage = check_real(coverage, "coverage", 0, 1, closed="neither")
    rng = private_rng(random_state)
    sample = Sample(X, y, metric, 1, rng)
    weights = sample.bootstrap(n_resamples, rng)
    enrolled = sample.enrol(np.arange(len(sample.ids)))
    n_nonmated = int(len(sample.ids) ** 2 - sample.counts @ sample.counts) // 2
    stride = -(-n_nonmated // N_COUNTED)
    mated, nonmated = _pilot_distances(sample, enrolled)
    grid = just_above(np.r_[_spread(mated), _spread(nonmated)])
    cut = np.quantile(nonmated, 1 / stride)
    grid, counts = _count_pairs(sample, enrolled, grid, cut, stride, verbose)

    accepted = (weights @ counts).cumsum(axis=2)
    fmr, true_matches = accepted / accepted[..., -1:]
    # A pair of two identities has the product of their weights, where the counts give
    # it their mean. To first order, that doubles each relative change.
    fmr[1:] *= np.divide(fmr[1:], fmr[0], out=np.zeros_like(fmr[1:]), where=fmr[0] > 0)
    fmr = np.maximum.accumulate(fmr.clip(0, 1), axis=1)
    # One more identity, unlike any seen, fails in all its pairs or in none. Without it,
    # a sample that has no error would have an interval without width.
    unseen = rng.beta(1, np.count_nonzero(sample.counts > 1), (n_resamples, 1))
    true_matches[1:] += unseen * (rng.integers(2, size=unseen.shape) - true_matches[1:])
    rates = np.array([fmr, 1 - true_matches])

    eers = np.array([np.interp(0, a - b, (a + b) / 2) for a, b in rates.swapaxes(0, 1)])
    lower, upper = interval(eers[1:], eers[0], coverage).tolist()
    return VerificationCurve(
        thresholds=sample.matcher.to_own_units(grid),
        fmr=rates[0, 0],
        fnmr=rates[1, 0],
        eer=float(eers[0]),
        eer_interval=(lower, upper),
        min_fmr=1 / n_nonmated,
        _coverage=coverage,
        _rates=rates,
    )


def _pilot_distances(
    sample: Sample, enrolled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Some distances within identities, and some between them."""
    pairs = sample.draw_pairs(N_PILOT)
    # The first row of each identity, and then the second, so that some pairs differ.
    turn = np.arange(len(sample.ids)) - sample.starts[sample.ids]
    few = np.argsort(turn, kind="stable")[:N_THRESHOLDS]
    distances = sample.matcher.distances(sample.rows(few), enrolled[few])
    differ = sample.ids[few, None] < sample.ids[few]
    return sample.compare(pairs.probe, pairs.mate), distances[differ]


def _spread(distances: np.ndarray) -> np.ndarray:
    """All distinct distances, or a selection that is densest at both ends."""
    distances = just_above(distances)
    n = len(distances)
    if n <= N_THRESHOLDS:
        return distances
    levels = expit(np.linspace(-1, 1, N_THRESHOLDS) * np.log(n))
    return distances[(levels * n).astype(np.intp)]


def _count_pairs(
    sample: Sample,
    enrolled: np.ndarray,
    grid: np.ndarray,
    cut: float,
    stride: int,
    verbose: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Histograms of the distances between identities and within them, for each group.

    Between identities, a distance above `cut` is counted in one of `stride` pairs.

    Returns
    -------
    grid : ndarray of shape (n_thresholds,)
        With one threshold added below all distances, and one above.
    counts : ndarray of shape (2, n_groups, n_thresholds)
        Distances above the previous threshold and up to each.
    """
    n = len(enrolled)
    groups, ends = (
        sample.groups[sample.ids],
        (sample.starts + sample.counts)[sample.ids],
    )
    counts = np.zeros((2, sample.n_groups, len(grid) + 2))
    lowest, highest = grid[0], grid[-1]
    for block in tqdm(probe_blocks(n, n), desc="Matching", disable=not verbose):
        rows = np.arange(block.start, block.stop)
        distances = sample.matcher.distances(sample.rows(rows), enrolled[block.start :])
        counted = distances <= cut
        counted[:, block.start // len(rows) % stride :: stride] = True
        # Up to the end of a row's identity: all later rows, and no earlier one.
        head = np.arange(block.start, ends[rows[-1]])
        own = head < ends[rows, None]
        counted[:, : len(head)][own] = (head > rows[:, None])[own]

        cells = np.flatnonzero(counted)
        values = distances.ravel()[cells]
        first, second = np.add(np.divmod(cells, counted.shape[1]), block.start)
        mated = second < ends[first]
        bins = 1 + np.searchsorted(grid, values) + mated * counts[0].size
        weights = np.where(mated | (values <= cut), 1.0, stride)
        for side in (first, second):
            np.add.at(counts.ravel(), bins + groups[side] * counts.shape[2], weights)
        lowest, highest = values.min(initial=lowest), values.max(initial=highest)
    return np.r_[lowest - 2 * TIE, grid, highest + TIE], counts


def _last_within(fmr: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Index of the last of the ascending `rates` that is at most each `fmr`."""
    return np.searchsorted(rates, fmr * (1 + TIE), side="right") - 1
