"""Identification accuracy against the size of the gallery."""

from bisect import bisect_left
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from sklearn_lld._identities.roles import read_roles
from sklearn_lld._utils.validation import check_numbers, check_real, private_rng
from sklearn_lld.capacity._gallery.embeddings import Embeddings
from sklearn_lld.capacity._gallery.experiment import Experiment, Settings
from sklearn_lld.capacity._gallery.matchers import Metric
from sklearn_lld.capacity._gallery.sample import GallerySample
from sklearn_lld.capacity._gallery.subgroups import read_subgroups

# Far more than any gallery holds, and still exact as a float.
MAX_SIZE = 10**12


def identification_curve(
    X: ArrayLike,
    y: ArrayLike,
    gallery_sizes: ArrayLike | None = None,
    *,
    enrolled: ArrayLike | None = None,
    occasions: ArrayLike | None = None,
    subgroups: ArrayLike | None = None,
    fpir: float | None = None,
    rank: int = 1,
    n_templates: int = 1,
    metric: Metric = "euclidean",
    check_rows: bool = True,
    coverage: float = 0.9,
    n_resamples: int = 200,
    max_pairs: int = 30_000,
    random_state: int | np.random.RandomState | None = 0,
    verbose: bool = False,
) -> Bunch:
    """Predict accuracy for galleries of any size from a sample of identities.

    A gallery holds one template for each identity. A probe is another row of one of
    them, and is right if its own identity's template is strictly the nearest and, with
    `fpir`, near enough to be accepted. Up to the sample's own size the accuracy is
    counted. Beyond it, a model of the nearest impostors gives the chance that a
    newcomer is nearer still. It has been checked to 100 times the sample.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Embeddings, or a table of distances or scores (see `metric`). Copies of a row
        within one identity count once.
    y : array-like of shape (n_samples,)
        The identity of each row. An identity with one row has no mate, but is worth
        having: it serves as an impostor and as a stranger. Going beyond the sample
        takes 20 identities; 200 or more are advisable.
    gallery_sizes : int or array-like of shape (n_sizes,), default=None
        Numbers of identities, from 1 to 1e12. None means a geometric series from 2 to
        100 times the sample.
    enrolled : array-like of shape (n_samples,), default=None
        Booleans: these rows may be templates, and the others are probes. An identity
        with only one kind is an impostor, or a stranger. None lets every row be both.
    occasions : array-like of shape (n_samples,), default=None
        The video, visit or camera of each row. Rows of one identity and one occasion
        are never probe and mate, and together weigh as much as one row would.
    subgroups : array-like of shape (n_samples,), default=None
        A name for each row, such as an age band. Its probes are reported apart too.
    fpir : float, default=None
        False positive identification rate, in (0, 1): the share of strangers, who are
        not enrolled, that may match someone. It sets a threshold for each size. None
        means that every probe is enrolled, and there is no threshold.
    rank : int, default=1
        A probe is right if its identity is among this many nearest. A tie is a loss.
    n_templates : int, default=1
        Number of rows that are averaged to enrol an identity, from as many occasions
        as it has; bits take their majority. An identity with fewer rows can only be a
        stranger, and a warning counts those.
    metric : str, callable or estimator, default="euclidean"
        How rows are compared, which also sets the units of the thresholds.

        - "euclidean", "cosine" (one minus the cosine) or "dot" (the inner product).
        - "hamming": the share of bits that differ, for booleans, any two values, or
          bytes from :func:`numpy.packbits`. Few thresholds are possible, so the real
          FPIR can be well below `fpir`.
        - A function of two rows of floats or, far faster, of two tables of rows. It
          counts as a similarity if it is higher within identities than between them.
        - A fitted estimator with `score_pairs`, or a pipeline that ends in one.
        - "precomputed" if X holds distances, or "precomputed_similarity" if it holds
          scores. Its shape is (n_samples, n_samples) or, with `enrolled`, (n_probes,
          n_enrolled), each in the order of y.
    check_rows : bool, default=True
        Whether to raise on gross faults in the rows, and to warn of likely ones, such
        as wrong labels. See :func:`audit_identities`.
    coverage : float, default=0.9
        Probability that the interval holds the population's accuracy. It allows for
        sampling error, and for a tail that bends where the sample cannot see it.
    n_resamples : int, default=200
        Number of random reweightings of the identities behind the interval.
    max_pairs : int, default=30_000
        If there are more pairs of a probe and its own template, this many are used.
        Each is compared with every identity.
    random_state : int, RandomState instance or None, default=0
        Seed of the resampling and of the random galleries.
    verbose : bool, default=False
        Whether to show progress bars.

    Returns
    -------
    curve : Bunch
        With these attributes:

        gallery_sizes : ndarray of shape (n_sizes,)
            The sizes, in the order given.
        accuracy : ndarray of shape (n_sizes,)
            Share of enrolled probes that are right, with equal weight on each identity.
        lower, upper : ndarray of shape (n_sizes,)
            Ends of its interval.
        thresholds : ndarray of shape (n_sizes,) or None
            Accept a distance at or below it, or a similarity at or above it. None
            without `fpir`.
        threshold_interval : ndarray of shape (n_sizes, 2) or None
            Interval for the threshold that gives `fpir` exactly.
        fpir_interval : ndarray of shape (n_sizes, 2) or None
            Interval for the real FPIR of a system that deploys `thresholds`.
        by_subgroup : dict of Bunch, or None
            For each subgroup, the `accuracy`, `lower`, `upper`, `fpir` and
            `fpir_interval` of its probes, in the mixed gallery and at `thresholds`; and
            the `n_identities` that they come from. NaN where it has no such probes.
        n_identities : int
            Size of the sample, in identities that can be enrolled.
        n_measured : int
            The largest size that is counted. It is below `n_identities` if the sample
            is too small to hold a false match at `fpir`.
        fpir, rank
            As given.

    See Also
    --------
    max_gallery_size : The largest gallery that keeps a given accuracy.
    compare_embeddings : The differences between embeddings at one size.

    Examples
    --------
    >>> from sklearn_lld.capacity import identification_curve
    >>> from sklearn_lld.datasets import make_identities
    >>> people = make_identities(200, 4, 16, noise=0.4, random_state=0)
    >>> curve = identification_curve(people.data, people.target, [20, 200], fpir=0.1)
    >>> curve.accuracy.round(1), curve.thresholds.round(1)
    (array([1. , 0.9]), array([3.5, 2.9]))
    """
    sizes = (
        None if gallery_sizes is None else check_sizes(gallery_sizes, "gallery_sizes")
    )
    roles, rng = read_roles(y, enrolled, occasions), private_rng(random_state)
    groups = read_subgroups(subgroups, len(roles.ids))
    sample = GallerySample(Embeddings(X, roles, metric), n_templates, check_rows, rng)
    settings = Settings(fpir, rank, coverage, n_resamples, max_pairs, verbose)
    experiment = Experiment(sample, settings, rng, groups)
    if sizes is None:
        k, largest = experiment.n_identities, experiment.largest_size()
        sizes = np.geomspace(min(2, largest), largest, 20).round().astype(np.int64)
        marks = np.clip([k, experiment.n_measured], sizes[0], largest)
        sizes = np.union1d(sizes, marks)
    return experiment.report(sizes)


class GallerySize(int):
    """A number of identities, as :func:`max_gallery_size` gives it.

    It is an `int`, which prints as "at least ..." if that is all the sample can tell.
    A format with a width or a type, such as ``f"{size:d}"``, gives the bare number.

    Attributes
    ----------
    threshold : float or None
        The threshold to deploy with a gallery of this size, in the matcher's own units.
        None without an `fpir`, or if the size is 0.
    at_least : bool
        Whether the accuracy still holds at the largest size that can be predicted.
    threshold_interval, fpir_interval : tuple of two floats, or None
        Intervals for the threshold that gives the FPIR exactly, and for the real FPIR
        at `threshold`. None without one, or unless `return_interval` or `subgroups`
        was given.
    by_subgroup : dict of Bunch, or None
        Each subgroup's rates at this size, as in :func:`identification_curve`.

    Examples
    --------
    >>> from sklearn_lld.capacity import max_gallery_size
    >>> from sklearn_lld.datasets import make_identities
    >>> people = make_identities(100, 4, 16, noise=0.05, random_state=0)
    >>> size = max_gallery_size(people.data, people.target)
    >>> size, size.at_least, int(size)
    (at least 10000, True, 10000)
    """

    threshold: float | None
    at_least: bool
    threshold_interval: tuple[float, float] | None
    fpir_interval: tuple[float, float] | None
    by_subgroup: dict[Any, Bunch] | None

    def __new__(
        cls,
        size: int,
        threshold: float | None = None,
        at_least: bool = False,
        threshold_interval: tuple[float, float] | None = None,
        fpir_interval: tuple[float, float] | None = None,
        by_subgroup: dict[Any, Bunch] | None = None,
    ) -> Self:
        self = super().__new__(cls, size)
        self.threshold, self.at_least = threshold, at_least
        self.threshold_interval, self.fpir_interval = threshold_interval, fpir_interval
        self.by_subgroup = by_subgroup
        return self

    def __format__(self, spec: str) -> str:
        # A width or a type asks for a number, as in a table or a file name.
        is_prose = self.at_least and spec in ("", ",", "_")
        return "at least " * is_prose + format(int(self), spec)

    def __repr__(self) -> str:
        return format(self)


def max_gallery_size(
    X: ArrayLike,
    y: ArrayLike,
    accuracy: float = 0.95,
    *,
    enrolled: ArrayLike | None = None,
    occasions: ArrayLike | None = None,
    subgroups: ArrayLike | None = None,
    fpir: float | None = None,
    rank: int = 1,
    n_templates: int = 1,
    return_interval: bool = False,
    metric: Metric = "euclidean",
    check_rows: bool = True,
    coverage: float = 0.9,
    n_resamples: int = 200,
    max_pairs: int = 30_000,
    random_state: int | np.random.RandomState | None = 0,
    verbose: bool = False,
) -> GallerySize | tuple[GallerySize, GallerySize, GallerySize]:
    """Give the largest gallery that keeps `accuracy`, and the threshold to deploy.

    This inverts :func:`identification_curve`. The search stops at 100 times the number
    of identities. It stops at the sample's own size if that has under 20, or, with a
    warning, if the scores are of a kind that cannot be extrapolated. A result that gets
    there says "at least".

    Parameters
    ----------
    X, y : array-like
        Embeddings and their identities, as in :func:`identification_curve`.
    accuracy : float, default=0.95
        The share of enrolled probes that must be right, in (0, 1).
    enrolled, occasions, subgroups : array-like of shape (n_samples,), default=None
        As in :func:`identification_curve`. The size is that for all probes together.
    fpir : float, default=None
        The share of strangers that may match someone, in (0, 1). None means that every
        probe is enrolled, and there is no threshold.
    rank, n_templates : int, default=1
        As in :func:`identification_curve`.
    return_interval : bool, default=False
        Whether to return also where the two ends of the curve's interval cross it.
    metric, check_rows, coverage, n_resamples, max_pairs, random_state, verbose
        As in :func:`identification_curve`.

    Returns
    -------
    size : GallerySize
        An `int` with the attributes `threshold` and `at_least`. It is 0 if even a
        gallery of one falls short, as it can with `fpir`.
    lower, upper : GallerySize
        Ends of its interval; only if `return_interval` is true.

    Examples
    --------
    >>> from sklearn_lld.capacity import max_gallery_size
    >>> from sklearn_lld.datasets import make_identities
    >>> people = make_identities(200, 4, 16, noise=0.4, random_state=0)
    >>> round(max_gallery_size(people.data, people.target, accuracy=0.9), -3)
    2000
    >>> size = max_gallery_size(people.data, people.target, accuracy=0.9, fpir=0.1)
    >>> round(size, -2), round(size.threshold, 1)
    (300, 2.8)
    """
    accuracy = check_real(accuracy, "accuracy", 0, 1, closed="neither")
    has_intervals = return_interval or subgroups is not None
    n_resamples = n_resamples if has_intervals else 1
    roles, rng = read_roles(y, enrolled, occasions), private_rng(random_state)
    groups = read_subgroups(subgroups, len(roles.ids))
    sample = GallerySample(Embeddings(X, roles, metric), n_templates, check_rows, rng)
    settings = Settings(fpir, rank, coverage, n_resamples, max_pairs, verbose)
    experiment = Experiment(sample, settings, rng, groups)

    def largest(curve: str) -> GallerySize:
        def too_large(size: int) -> bool:
            return getattr(experiment.accuracy(size), curve)[0] < accuracy

        # An answer within what is measured needs no model.
        limit = experiment.n_measured
        if not limit or not too_large(limit):
            limit = experiment.largest_size()
        size = bisect_left(range(1, limit + 1), True, key=too_large)
        if not size:
            return GallerySize(0)
        found = at_one_size(experiment.report(np.array([size])))
        if not has_intervals:
            return GallerySize(size, found.thresholds, size == limit)
        ends = found.threshold_interval, found.fpir_interval
        return GallerySize(
            size, found.thresholds, size == limit, *ends, found.by_subgroup
        )

    if return_interval:
        return largest("estimate"), largest("lower"), largest("upper")
    return largest("estimate")


def at_one_size(curve: Any) -> Any:
    """A curve of one size, with plain numbers and pairs in place of its arrays."""
    if isinstance(curve, dict):
        parts = {key: at_one_size(value) for key, value in curve.items()}
        return Bunch(**parts) if isinstance(curve, Bunch) else parts
    if isinstance(curve, np.ndarray):
        return curve.item() if curve.ndim == 1 else tuple(curve[0].tolist())
    return curve


def check_sizes(gallery_sizes: ArrayLike, name: str) -> np.ndarray:
    """Return whole numbers of identities, (n_sizes,)."""
    sizes = check_numbers(
        np.atleast_1d(gallery_sizes), ensure_2d=False, dtype=np.float64, input_name=name
    )
    if sizes.ndim > 1 or (sizes % 1).any() or sizes.min() < 1 or sizes.max() > MAX_SIZE:
        raise ValueError(
            f"{name} must be a flat list of whole numbers from 1 to {MAX_SIZE:.0e}, "
            f"got {gallery_sizes!r}."
        )
    return sizes.astype(np.int64)
