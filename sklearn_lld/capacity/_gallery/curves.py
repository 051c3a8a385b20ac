"""Rank-1 identification accuracy against the size of the gallery."""

from bisect import bisect_left
from functools import cached_property
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import (
    Bunch,
    check_consistent_length,
    check_scalar,
)
from tqdm.auto import tqdm

from sklearn_lld._utils.validation import (
    check_numbers,
    check_option,
    check_real,
    encode_ids,
    private_rng,
)
from sklearn_lld.capacity._gallery.tail import ImpostorTail, survival
from sklearn_lld.capacity._gallery.trials import (
    draw_pairs,
    measured_accuracy,
    run_trials,
    sort_by_value,
)

MAX_SIZE = 10**12
MIN_IDENTITIES_TO_EXTRAPOLATE = 20
# The tail model sees about this many trials, and this many impostors in each.
N_TRIALS = 10_000
N_NEAREST = 7


def identification_curve(
    X: ArrayLike,
    y: ArrayLike,
    gallery_sizes: ArrayLike | None = None,
    *,
    metric: str = "euclidean",
    coverage: float = 0.9,
    n_resamples: int = 200,
    max_pairs: int = 30_000,
    random_state: int | np.random.RandomState | None = 0,
    verbose: bool = False,
) -> Bunch:
    """Predict rank-1 accuracy for galleries of any size from a sample of identities.

    A gallery holds one random row of each identity. A probe is another row of one of
    them, and is right if its own identity's row is strictly the nearest. Up to the
    sample's own size the accuracy is measured, exactly over all such galleries. Beyond
    it, a model of the nearest impostors gives the chance that a newcomer is nearer
    still. It has been checked to 100 times the sample.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Embeddings.
    y : array-like of shape (n_samples,)
        The identity of each row. Identities with one row serve as impostors only.
        Going beyond the sample takes 20 identities; 200 or more are advisable.
    gallery_sizes : int or array-like of shape (n_sizes,), default=None
        Numbers of identities, from 1 to 1e12. None means a geometric series from 2 to
        100 times the sample.
    metric : {"euclidean", "cosine"}, default="euclidean"
        Distance between rows.
    coverage : float, default=0.9
        Probability that the interval holds the population's accuracy. It accounts for
        the luck of the sample, not for the error of the model.
    n_resamples : int, default=200
        Number of random reweightings of the identities behind the interval.
    max_pairs : int, default=30_000
        If there are more pairs of a probe and its mate, a sample of this many is used.
        Each is compared with every row.
    random_state : int, RandomState instance or None, default=0
        Seed of the resampling and of the galleries that the model is fitted on.
    verbose : bool, default=False
        Whether to show progress bars.

    Returns
    -------
    curve : Bunch
        With these attributes:

        gallery_sizes : ndarray of shape (n_sizes,)
            The sizes, in the order given.
        accuracy : ndarray of shape (n_sizes,)
            Rank-1 accuracy, with equal weight on each identity.
        lower, upper : ndarray of shape (n_sizes,)
            Ends of its interval.
        n_identities : int
            Size of the sample: accuracies beyond it are extrapolated.

    See Also
    --------
    max_gallery_size : The largest gallery that keeps a given accuracy.

    Examples
    --------
    >>> from sklearn_lld.capacity import identification_curve
    >>> from sklearn_lld.datasets import make_identities
    >>> people = make_identities(200, 4, 16, noise=0.4, random_state=0)
    >>> curve = identification_curve(people.data, people.target, [200, 20_000])
    >>> curve.accuracy.round(1)
    array([1. , 0.7])
    """
    sizes = None if gallery_sizes is None else _check_sizes(gallery_sizes)
    experiment = _Experiment(
        X, y, metric, coverage, n_resamples, max_pairs, random_state, verbose
    )
    k = experiment.n_identities
    if sizes is None:
        reach = 100 if k >= MIN_IDENTITIES_TO_EXTRAPOLATE else 1
        sizes = np.union1d(np.geomspace(2, reach * k, 30).round().astype(np.int64), k)
    accuracy, lower, upper = np.transpose([experiment.at(size) for size in sizes])
    return Bunch(
        gallery_sizes=sizes, accuracy=accuracy, lower=lower, upper=upper, n_identities=k
    )


def max_gallery_size(
    X: ArrayLike,
    y: ArrayLike,
    accuracy: float = 0.95,
    *,
    return_interval: bool = False,
    metric: str = "euclidean",
    coverage: float = 0.9,
    n_resamples: int = 200,
    max_pairs: int = 30_000,
    random_state: int | np.random.RandomState | None = 0,
    verbose: bool = False,
) -> int | tuple[int, int, int]:
    """Give the largest gallery in which rank-1 accuracy is still `accuracy`.

    This inverts :func:`identification_curve`. Read a result beyond 100 times the
    number of identities in `y` as "more than this sample can tell". Going beyond the
    sample at all, with the size or with the upper end of its interval, takes 20
    identities.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Embeddings.
    y : array-like of shape (n_samples,)
        The identity of each row.
    accuracy : float, default=0.95
        The accuracy to keep, in (0, 1).
    return_interval : bool, default=False
        Whether to return also where the two ends of the curve's interval cross it.
    metric : {"euclidean", "cosine"}, default="euclidean"
        Distance between rows.
    coverage : float, default=0.9
        Probability that the interval holds the population's size.
    n_resamples : int, default=200
        Number of random reweightings of the identities behind the interval.
    max_pairs : int, default=30_000
        If there are more pairs of a probe and its mate, a sample of this many is used.
    random_state : int, RandomState instance or None, default=0
        Seed of the resampling and of the galleries that the model is fitted on.
    verbose : bool, default=False
        Whether to show progress bars.

    Returns
    -------
    size : int
        Number of identities, from 1 to 1e12.
    lower, upper : int
        Ends of its interval; only if `return_interval` is true.

    Examples
    --------
    >>> from sklearn_lld.capacity import max_gallery_size
    >>> from sklearn_lld.datasets import make_identities
    >>> people = make_identities(200, 4, 16, noise=0.4, random_state=0)
    >>> round(max_gallery_size(people.data, people.target, accuracy=0.9), -3)
    2000
    """
    accuracy = check_real(accuracy, "accuracy", 0, 1, closed="neither")
    experiment = _Experiment(
        X,
        y,
        metric,
        coverage,
        n_resamples if return_interval else 1,
        max_pairs,
        random_state,
        verbose,
    )

    def largest(curve: int) -> int:
        def too_large(size: int) -> bool:
            return experiment.at(size)[curve] < accuracy

        k = experiment.n_identities
        sizes = range(2, (k if too_large(k) else MAX_SIZE) + 1)
        return 1 + bisect_left(sizes, True, key=too_large)

    return (largest(0), largest(1), largest(2)) if return_interval else largest(0)


class _Experiment:
    """A sample's trials, with its identities weighted evenly and then at random."""

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        metric: str,
        coverage: float,
        n_resamples: int,
        max_pairs: int,
        random_state: int | np.random.RandomState | None,
        verbose: bool,
    ) -> None:
        self.coverage = check_real(coverage, "coverage", 0, 1, closed="neither")
        check_scalar(n_resamples, "n_resamples", Integral, min_val=1)
        check_scalar(max_pairs, "max_pairs", Integral, min_val=1)
        rows, counts = sort_by_value(*_check_sample(X, y, metric))
        self.n_identities = len(counts)
        self.verbose = verbose
        # Separate streams, so that the number of resamples moves only the interval.
        self.rng, weight_rng = private_rng(random_state).spawn(2)

        pairs = draw_pairs(counts, max_pairs, self.rng)
        n_pairs = np.bincount(pairs.owner, minlength=len(counts))
        self.luck = np.ones((1 + n_resamples, len(counts)))
        self.luck[1:] = weight_rng.exponential(size=(n_resamples, len(counts)))
        totals = self.luck @ (n_pairs > 0)
        self.weights = self.luck / totals[:, None] / np.maximum(n_pairs, 1)
        # A share for one more identity, unlike any seen. Without it, a sample that has
        # no error would have an interval without width.
        self.unseen = weight_rng.beta(1, np.count_nonzero(n_pairs), n_resamples)

        n_galleries = -(-N_TRIALS // len(pairs.owner))
        n_nearest = min(N_NEAREST, 1 + self.n_identities // 5)
        self.rivals, self.trials = run_trials(
            rows, counts, pairs, self.weights, n_galleries, n_nearest, self.rng, verbose
        )

    def at(self, size: int) -> tuple[float, float, float]:
        """The accuracy in a gallery of `size`, and the ends of its interval."""
        accuracies = measured_accuracy(self.rivals, min(size, self.n_identities))
        if size > self.n_identities:
            accuracies *= survival(self.rate_histograms, size - self.n_identities)
        accuracy, seen = min(accuracies[0], 1), accuracies[1:] * (1 - self.unseen)
        lower = np.quantile(seen + self.unseen / size, (1 - self.coverage) / 2)
        upper = np.quantile(seen + self.unseen, (1 + self.coverage) / 2)
        return accuracy, min(lower, accuracy), np.clip(upper, accuracy, 1)

    @cached_property
    def rate_histograms(self) -> np.ndarray:
        if self.n_identities < MIN_IDENTITIES_TO_EXTRAPOLATE:
            raise ValueError(
                f"Going beyond the sample takes {MIN_IDENTITIES_TO_EXTRAPOLATE} "
                f"identities; y has {self.n_identities}. (The upper end of an interval "
                "can lie beyond the sample where the estimate does not.)"
            )
        owner, neighbor, mate, nearest = self.trials
        tail = ImpostorTail(mate, nearest, self.n_identities, self.rng)
        start = tail.fit(self.weights[0, owner])
        histograms = []
        for i in tqdm(range(len(self.luck)), "Resampling", disable=not self.verbose):
            weights = self.weights[i, owner]
            # A close impostor is the luck of two identities, not of the probe's alone.
            parameters = tail.fit(weights * self.luck[i, neighbor], start)
            histograms.append(tail.rate_histogram(parameters, weights))
        return np.array(histograms)


def _check_sample(
    X: ArrayLike, y: ArrayLike, metric: str
) -> tuple[np.ndarray, np.ndarray]:
    """Rows whose Euclidean distances rank as `metric` does, and their identities."""
    check_option(metric, "metric", ("euclidean", "cosine"))
    rows = check_numbers(X, dtype=np.float64, order="C", input_name="X")
    _, ids = encode_ids(y, "y")
    check_consistent_length(rows, ids)
    if not 1 <= ids.max() < len(ids) - 1:
        raise ValueError(
            "Identification needs at least 2 identities, one of them with 2 rows; "
            f"y has {ids.max() + 1} in {len(ids)} rows."
        )
    if metric == "cosine":
        largest = np.abs(rows).max(axis=1, keepdims=True)
        if not largest.all():
            raise ValueError(
                f"Row {largest.argmin()} of X is zero, so it has no cosine distance."
            )
        rows = rows / largest
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows, ids


def _check_sizes(gallery_sizes: ArrayLike) -> np.ndarray:
    sizes = check_numbers(
        np.atleast_1d(gallery_sizes),
        ensure_2d=False,
        dtype=np.float64,
        input_name="gallery_sizes",
    )
    if sizes.ndim > 1 or (sizes % 1).any() or sizes.min() < 1 or sizes.max() > MAX_SIZE:
        raise ValueError(
            "gallery_sizes must be a flat list of whole numbers from 1 to "
            f"{MAX_SIZE:.0e}, got {gallery_sizes!r}."
        )
    return sizes.astype(np.int64)
