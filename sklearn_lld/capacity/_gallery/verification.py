"""One-to-one matching: false matches against false non-matches."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.utils import Bunch

from sklearn_lld._identities.roles import read_roles
from sklearn_lld._utils.validation import check_numbers, check_real, private_rng
from sklearn_lld.capacity._gallery.embeddings import Embeddings
from sklearn_lld.capacity._gallery.experiment import interval
from sklearn_lld.capacity._gallery.matchers import TIE, Metric, just_above
from sklearn_lld.capacity._gallery.pair_counts import PairCounts, count_pairs
from sklearn_lld.capacity._gallery.sample import GallerySample
from sklearn_lld.capacity._gallery.subgroups import read_subgroups

# Thresholds from each kind of pair. With more pairs, rates are resolved to under 1%.
N_THRESHOLDS = 2048
# The thresholds are chosen among this many mated pairs, and among the pairs of as many
# rows as there are thresholds.
N_PILOT = 2**16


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
    fmr_interval, fnmr_interval : ndarray of shape (n_thresholds, 2)
        Intervals for the real rates at each threshold.
    by_subgroup : dict of VerificationCurve, or None
        For each subgroup, the rates among the pairs of its rows, at the same
        `thresholds`. A rate is NaN if it has no such pairs.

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
    by_subgroup: "dict[Any, VerificationCurve] | None"
    _coverage: float = field(repr=False)
    # FMR and FNMR under each weighting, (2, 1 + n_resamples, n_thresholds).
    _rates: np.ndarray = field(repr=False)

    @property
    def fmr_interval(self) -> np.ndarray:
        lower, upper = interval(self._rates[0, 1:], self.fmr, self._coverage)
        # Poisson's limit, for a rate at which the sample shows no pair.
        unseen = -np.log((1 - self._coverage) / 2) * self.min_fmr
        return np.c_[lower, np.maximum(upper, min(unseen, 1))]

    @property
    def fnmr_interval(self) -> np.ndarray:
        return interval(self._rates[1, 1:], self.fnmr, self._coverage).T

    def rates_at(self, threshold: float) -> Bunch:
        """Give both error rates at one threshold, overall and in each subgroup.

        Parameters
        ----------
        threshold : float
            In the matcher's own units. It is read as the nearest of `thresholds` that
            is no more lenient.

        Returns
        -------
        rates : Bunch
            With `fmr`, `fnmr`, `fmr_interval`, `fnmr_interval` and `by_subgroup`, which
            holds the same for each subgroup, or is None.
        """
        sign = np.sign(self.thresholds[-1] - self.thresholds[0])
        value = sign * check_real(threshold, "threshold")
        i = max(np.searchsorted(sign * self.thresholds, value, side="right") - 1, 0)
        parts = self.by_subgroup
        return Bunch(
            fmr=float(self.fmr[i]),
            fnmr=float(self.fnmr[i]),
            fmr_interval=tuple(self.fmr_interval[i].tolist()),
            fnmr_interval=tuple(self.fnmr_interval[i].tolist()),
            by_subgroup=parts and {k: v.rates_at(threshold) for k, v in parts.items()},
        )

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

    def threshold_at(
        self, fmr: ArrayLike, *, return_interval: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the most lenient threshold with a false match rate up to `fmr`.

        Parameters
        ----------
        fmr : float or array-like
            Rates from `min_fmr` to 1, or 0 for no false match in the sample.
        return_interval : bool, default=False
            Whether to return also the ends of an interval.

        Returns
        -------
        threshold : float or ndarray of the shape of `fmr`
            In the matcher's own units.
        lower, upper : float or ndarray of the shape of `fmr`
            Ends of its interval; only if `return_interval` is true.
        """
        last = partial(_last_within, self._check_rates(fmr))
        threshold, *resamples = (self.thresholds[last(row)] for row in self._rates[0])
        if not return_interval:
            return threshold
        lower, upper = interval(np.array(resamples), threshold, self._coverage)
        return threshold, lower, upper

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
    enrolled: ArrayLike | None = None,
    occasions: ArrayLike | None = None,
    subgroups: ArrayLike | None = None,
    metric: Metric = "euclidean",
    check_rows: bool = True,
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
    enrolled : array-like of shape (n_samples,), default=None
        Booleans. Only pairs of an enrolled row and one that is not are counted.
    occasions : array-like of shape (n_samples,), default=None
        Rows of one identity and one occasion are not paired, and together weigh as
        much as one row would.
    subgroups : array-like of shape (n_samples,), default=None
        A name for each row. Pairs of two rows of one name are reported apart too.
    metric, check_rows
        As in :func:`identification_curve`.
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
    roles, rng = read_roles(y, enrolled, occasions), private_rng(random_state)
    groups = read_subgroups(subgroups, len(roles.ids))
    sample = GallerySample(Embeddings(X, roles, metric), 1, check_rows, rng)
    weights = sample.bootstrap(n_resamples, rng)
    mated, nonmated = _pilot_distances(sample)
    grid = just_above(np.r_[_spread(mated), _spread(nonmated)])

    count = partial(count_pairs, sample, grid, nonmated, verbose=verbose)
    pooled = count(np.ones(len(roles.ids), dtype=bool))
    ends = pooled.lowest - 2 * TIE, pooled.highest + TIE
    thresholds = sample.matcher.to_own_units(np.r_[ends[0], grid, ends[1]])
    curve = partial(_curve, thresholds, weights, coverage, rng)
    whole = curve(pooled)
    if groups is None:
        return whole
    parts = {
        name: curve(count(groups.codes == i)) for i, name in enumerate(groups.names)
    }
    return replace(whole, by_subgroup=parts)


def _curve(
    thresholds: np.ndarray,
    weights: np.ndarray,
    coverage: float,
    rng: np.random.Generator,
    counts: PairCounts,
) -> VerificationCurve:
    """The rates of some pairs under each of the bootstrap's `weights`."""
    accepted = (weights[:, counts.groups] @ counts.histograms).cumsum(axis=2)
    accepted[accepted[..., -1] == 0] = np.nan
    fmr, true_matches = accepted / accepted[..., -1:]
    # A pair of two identities has the product of their weights, where the counts give
    # it their mean. To first order, that doubles each relative change.
    fmr[1:] *= np.divide(fmr[1:], fmr[0], out=np.zeros_like(fmr[1:]), where=fmr[0] > 0)
    fmr = np.maximum.accumulate(fmr.clip(0, 1), axis=1)
    # One more identity, unlike any seen, fails in all its pairs or in none. Without it,
    # a sample that has no error would have an interval without width.
    unseen = rng.beta(1, max(counts.n_mated_identities, 1), (len(weights) - 1, 1))
    true_matches[1:] += unseen * (rng.integers(2, size=unseen.shape) - true_matches[1:])
    rates = np.array([fmr, 1 - true_matches])

    eers = np.array([np.interp(0, a - b, (a + b) / 2) for a, b in rates.swapaxes(0, 1)])
    lower, upper = interval(eers[1:], eers[0], coverage).tolist()
    return VerificationCurve(
        thresholds=thresholds,
        fmr=rates[0, 0],
        fnmr=rates[1, 0],
        eer=float(eers[0]),
        eer_interval=(lower, upper),
        min_fmr=1 / max(counts.n_nonmated, 1),
        by_subgroup=None,
        _coverage=coverage,
        _rates=rates,
    )


def _pilot_distances(sample: GallerySample) -> tuple[np.ndarray, np.ndarray]:
    """Some distances within identities, and some between them."""
    mated = sample.mate_distances(sample.draw_pairs(N_PILOT))
    everyone = np.ones(len(sample.groups), dtype=bool)
    probes, templates = (
        side.rows[side.draw(everyone, N_THRESHOLDS).positions]
        for side in (sample.probes, sample.templates)
    )
    differ = np.less if sample.probes is sample.templates else np.not_equal
    nonmated = differ(sample.ids[probes, None], sample.ids[templates])
    return mated, sample.embeddings.compare(probes, templates)[nonmated]


def _spread(distances: np.ndarray) -> np.ndarray:
    """All distinct distances, or a selection that is densest at both ends."""
    distances = just_above(distances)
    n = len(distances)
    if n <= N_THRESHOLDS:
        return distances
    levels = expit(np.linspace(-1, 1, N_THRESHOLDS) * np.log(n))
    return distances[(levels * n).astype(np.intp)]


def _last_within(fmr: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Index of the last of the ascending `rates` that is at most each `fmr`."""
    return np.searchsorted(rates, fmr * (1 + TIE), side="right") - 1
