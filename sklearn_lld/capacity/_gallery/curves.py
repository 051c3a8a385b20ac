"""Rank-1 identification accuracy against the size of the gallery."""

from bisect import bisect_left

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from sklearn_lld._utils.validation import check_numbers, check_real
from sklearn_lld.capacity._gallery.experiment import MIN_IDENTITIES, Experiment

# Far more than any gallery holds, and still exact as a float.
MAX_SIZE = 10**12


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
        the sampling error, not for the error of the model.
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
    experiment = Experiment(
        X, y, metric, coverage, n_resamples, max_pairs, random_state, verbose
    )
    k = experiment.n_identities
    if sizes is None:
        reach = 100 if k >= MIN_IDENTITIES else 1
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
    X, y : array-like
        Embeddings and their identities, as in :func:`identification_curve`.
    accuracy : float, default=0.95
        The accuracy to keep, in (0, 1).
    return_interval : bool, default=False
        Whether to return also where the two ends of the curve's interval cross it.
    metric, coverage, n_resamples, max_pairs, random_state, verbose
        As in :func:`identification_curve`.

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
    n_resamples = n_resamples if return_interval else 1
    experiment = Experiment(
        X, y, metric, coverage, n_resamples, max_pairs, random_state, verbose
    )

    def largest(curve: int) -> int:
        def too_large(size: int) -> bool:
            return experiment.at(size)[curve] < accuracy

        k = experiment.n_identities
        sizes = range(2, (k if too_large(k) else MAX_SIZE) + 1)
        return 1 + bisect_left(sizes, True, key=too_large)

    return (largest(0), largest(1), largest(2)) if return_interval else largest(0)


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
