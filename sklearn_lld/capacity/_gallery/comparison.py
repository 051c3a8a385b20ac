"""Choosing between embeddings, or between models that make them."""

from collections.abc import Hashable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from sklearn_lld._identities.roles import read_roles
from sklearn_lld._utils.validation import private_rng
from sklearn_lld.capacity._gallery.curves import check_sizes
from sklearn_lld.capacity._gallery.embeddings import Embeddings
from sklearn_lld.capacity._gallery.experiment import Experiment, Settings, interval
from sklearn_lld.capacity._gallery.matchers import Metric
from sklearn_lld.capacity._gallery.sample import GallerySample
from sklearn_lld.capacity._gallery.subgroups import read_subgroups


def compare_embeddings(
    embeddings: Mapping[Hashable, ArrayLike],
    y: ArrayLike,
    gallery_size: int,
    *,
    enrolled: ArrayLike | None = None,
    occasions: ArrayLike | None = None,
    subgroups: ArrayLike | None = None,
    fpir: float | None = None,
    rank: int = 1,
    n_templates: int = 1,
    metric: Metric | Mapping[Hashable, Metric] = "euclidean",
    check_rows: bool = True,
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
    enrolled, occasions, subgroups, fpir, rank, n_templates
        As in :func:`identification_curve`.
    metric : str, callable, estimator or dict, default="euclidean"
        As in :func:`identification_curve`, or one for each name.
    check_rows, coverage, n_resamples, max_pairs, random_state, verbose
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
        threshold_interval, fpir_interval : ndarray of shape (n_embeddings, 2) or None
            Intervals for it and for the real FPIR at it.
        by_subgroup : dict of Bunch, or None
            As in :func:`identification_curve`, with one entry for each embedding.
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
    sizes = check_sizes(gallery_size, "gallery_size")

    roles, shared_rng = read_roles(y, enrolled, occasions), private_rng(random_state)
    groups = read_subgroups(subgroups, len(roles.ids))
    settings = Settings(fpir, rank, coverage, n_resamples, max_pairs, verbose)
    curves, resampled, keys = [], [], None
    for name, X in embeddings.items():
        rng = deepcopy(shared_rng)
        try:
            rows = Embeddings(X, roles, metrics[name])
            sample = GallerySample(rows, n_templates, check_rows, rng, keys)
        except ValueError as error:
            raise ValueError(f"In embedding {name!r}: {error}") from error
        keys, experiment = sample.keys, Experiment(sample, settings, rng, groups)
        curves.append(experiment.report(sizes))
        resampled.append(experiment.resampled_accuracies(sizes.item())[:, 0])

    accuracies = np.transpose(resampled)
    differences = accuracies[..., None] - accuracies[:, None]
    lower, upper = interval(differences[1:], differences[0], coverage)
    names = list(embeddings)
    result = Bunch(
        names=names,
        best=names[accuracies[0].argmax()],
        **_stack(curves, ["thresholds", "threshold_interval"]),
        difference=differences[0],
        difference_lower=lower,
        difference_upper=upper,
        by_subgroup=None,
    )
    if groups is not None:
        result.by_subgroup = {}
        for name in groups.names:
            parts = [curve.by_subgroup[name] for curve in curves]
            count = parts[0].n_identities
            result.by_subgroup[name] = Bunch(
                **_stack(parts, ["fpir"]), n_identities=count
            )
    return result


def _stack(curves: list[Bunch], more_keys: list[str]) -> dict[str, Any]:
    """Join curves of one size each, so that an embedding takes the place of a size."""
    return {
        key: None
        if curves[0][key] is None
        else np.concatenate([c[key] for c in curves])
        for key in ["accuracy", "lower", "upper", "fpir_interval", *more_keys]
    }
