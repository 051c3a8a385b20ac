"""Choosing between embeddings, or between models that make them."""

from collections.abc import Hashable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from sklearn_lld._utils.validation import private_rng
from sklearn_lld.capacity._gallery.curves import check_sizes
from sklearn_lld.capacity._gallery.experiment import Experiment, interval
from sklearn_lld.capacity._gallery.matchers import Metric
from sklearn_lld.capacity._gallery.sample import Sample


def compare_embeddings(
    embeddings: Mapping[Hashable, ArrayLike],
    y: ArrayLike,
    gallery_size: int,
    *,
    fpir: float | None = None,
    rank: int = 1,
    n_templates: int = 1,
    metric: Metric | Mapping[Hashable, Metric] = "euclidean",
    coverage: float = 0.9,
    n_resamples: int = 200,
    max_pairs: int = 30_000,
    random_state: int | np.random.RandomState | None = 0,
    verbose: bool = False,
) -> Bunch:
    """Compare embeddings of the same rows by their accuracy in a gallery of one size.

    All meet the same probes and galleries, and the same reweightings of the identities.
    What is hard for all of them then cancels, and a difference is known far better than
    the accuracies are.

    Parameters
    ----------
    embeddings : dict of array-like of shape (n_samples, n_features)
        Two or more embeddings by name, with their rows in one order. Their numbers of
        features may differ.
    y : array-like of shape (n_samples,)
        The identity of each row.
    gallery_size : int
        Number of identities to enrol.
    fpir, rank, n_templates
        As in :func:`identification_curve`.
    metric : str, callable, estimator or dict, default="euclidean"
        As in :func:`identification_curve`, or one for each name.
    coverage, n_resamples, max_pairs, random_state, verbose
        As in :func:`identification_curve`.

    Returns
    -------
    comparison : Bunch
        With these attributes:

        names : list
            The embeddings, in the order given.
        best : object
            The name of the most accurate.
        accuracy, lower, upper : ndarray of shape (n_embeddings,)
            The accuracy of each, and the ends of its interval.
        thresholds : ndarray of shape (n_embeddings,) or None
            The threshold to deploy with each. None without `fpir`.
        difference : ndarray of shape (n_embeddings, n_embeddings)
            The accuracy of the row's embedding minus that of the column's.
        difference_lower, difference_upper : ndarray of the same shape
            Ends of its interval. Where `difference_lower` is above 0, the row wins.

    Examples
    --------
    >>> from sklearn_lld.capacity import compare_embeddings
    >>> from sklearn_lld.datasets import make_identities
    >>> people = make_identities(200, 4, 16, random_state=0)
    >>> embeddings = {"long": people.data, "short": people.data[:, :14]}
    >>> result = compare_embeddings(embeddings, people.target, gallery_size=200)
    >>> result.best, bool(result.difference_lower[0, 1] > 0)
    ('long', True)
    """
    if not isinstance(embeddings, Mapping) or len(embeddings) < 2:
        raise ValueError("embeddings must be a dict of at least 2 arrays, by name.")
    metrics = (
        metric if isinstance(metric, Mapping) else dict.fromkeys(embeddings, metric)
    )
    if missing := [name for name in embeddings if name not in metrics]:
        raise ValueError(f"metric is a dict, but has no entry for {missing}.")
    if np.ndim(gallery_size):
        raise ValueError(f"gallery_size must be one number, got {gallery_size!r}.")
    size = check_sizes(gallery_size, "gallery_size").item()

    shared_rng = private_rng(random_state)
    outcomes = []
    sample: Any = None
    for name, X in embeddings.items():
        rng = deepcopy(shared_rng)
        try:
            sample = Sample(X, y, metrics[name], n_templates, rng, like=sample)
        except ValueError as error:
            raise ValueError(f"In embedding {name!r}: {error}") from error
        options = fpir, rank, coverage, n_resamples, max_pairs, rng, verbose
        outcomes.append(Experiment(sample, *options).at(size))

    accuracy, lower, upper, thresholds, resamples = map(
        np.array, zip(*outcomes, strict=True)
    )
    difference = accuracy[:, None] - accuracy
    ends = interval(resamples.T[..., None] - resamples.T[:, None], difference, coverage)
    names = list(embeddings)
    return Bunch(
        names=names,
        best=names[accuracy.argmax()],
        accuracy=accuracy,
        lower=lower,
        upper=upper,
        thresholds=None if fpir is None else thresholds,
        difference=difference,
        difference_lower=ends[0],
        difference_upper=ends[1],
    )
