"""The measures as scorers for searches and cross-validation."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRequest

from sklearn_lld._utils.validation import check_option
from sklearn_lld.metrics import _distances, _evaluate
from sklearn_lld.metrics._identification import identification_accuracy

# Each takes (estimator, X, y, sample_weight, **options).
_SCORERS: dict[str, Callable[..., float]] = {
    "cosine": partial(_evaluate.distance, _distances.cosine),
    "cumulative_score": _evaluate.cumulative_score,
    "identification_accuracy": identification_accuracy,
    "intersection": partial(_evaluate.distance, _distances.intersection),
    "interval_coverage": _evaluate.interval_coverage,
    "neg_canberra": partial(_evaluate.distance, _distances.canberra),
    "neg_chebyshev": partial(_evaluate.distance, _distances.chebyshev),
    "neg_clark": partial(_evaluate.distance, _distances.clark),
    "neg_crps": _evaluate.crps,
    "neg_interval_width": _evaluate.interval_width,
    "neg_kl_divergence": partial(_evaluate.distance, _distances.kl_divergence),
    "neg_mae_by_range": _evaluate.mean_mae_by_range,
    "neg_ranked_probability_score": _evaluate.crps,
}
# What a scorer takes for each row, besides sample_weight.
_METADATA = {"identification_accuracy": ("enrolled", "occasions", "subgroups")}


class _Scorer:
    def __init__(self, name: str, kwargs: dict[str, Any]) -> None:
        self.name, self.kwargs = name, kwargs

    def __call__(
        self,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **metadata: ArrayLike,
    ) -> float:
        options = self.kwargs | metadata
        value = _SCORERS[self.name](estimator, X, y, sample_weight, **options)
        return -value if self.name.startswith("neg_") else value

    def _accept_sample_weight(self) -> bool:
        # Without routing, a multi-metric search asks every scorer for this.
        return True

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        for name in ("sample_weight", *_METADATA.get(self.name, ())):
            request.score.add_request(param=name, alias=True)
        return request

    def __reduce__(self) -> tuple:
        # A saved search then names only public objects.
        return partial(get_scorer, self.name, **self.kwargs), ()

    def __repr__(self) -> str:
        options = "".join(f", {key}={value!r}" for key, value in self.kwargs.items())
        return f"get_scorer({self.name!r}{options})"


def get_scorer(name: str, **kwargs: Any) -> Callable[..., float]:
    """Return a scorer for `scoring=`; higher is better, hence the `neg_` names.

    Scorers work through pipelines and searches, and read y as the model does: labels,
    categories, distributions, or the model's `target_type`. Against scalar labels, a
    distance between distributions takes the truth to be the nearest label; a label
    beyond the grid is a complete miss. "neg_mae_by_range" gives each range an equal
    say. Coverage and width are for reports: choose between models by "neg_crps".

    "identification_accuracy" scores a transformer, or a model that ends in
    `score_pairs`, with identities in y. It takes `gallery_size` (by default, as many as
    are scored) and the options of :func:`~sklearn_lld.capacity.identification_curve`.
    It gets `enrolled`, `occasions` and `subgroups` by metadata routing. With
    ``worst_subgroup=True`` it gives the lowest accuracy of any subgroup.

    Parameters
    ----------
    name : str
        One of :func:`get_scorer_names`.
    **kwargs : dict
        Passed to the measure, such as `tolerance`, `bins` or `coverage` (0.9).

    Returns
    -------
    callable
        `scorer(estimator, X, y, sample_weight=None)`. It requests `sample_weight`
        under metadata routing.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn_lld import IISLLDRegressor
    >>> from sklearn_lld.datasets import make_ageing
    >>> from sklearn_lld.metrics import get_scorer
    >>> faces = make_ageing(random_state=0)
    >>> scoring = get_scorer("cumulative_score", tolerance=3)
    >>> model = IISLLDRegressor()
    >>> cross_val_score(model, faces.data, faces.target, scoring=scoring).shape
    (5,)
    """
    check_option(name, "name", tuple(_SCORERS))
    return _Scorer(name, kwargs)


get_scorer.__module__ = "sklearn_lld.metrics"


def get_scorer_names() -> list[str]:
    """Return the names that :func:`get_scorer` accepts.

    Returns
    -------
    list of str
        In alphabetical order.

    Examples
    --------
    >>> from sklearn_lld.metrics import get_scorer_names
    >>> get_scorer_names()[:3]
    ['cosine', 'cumulative_score', 'identification_accuracy']
    """
    return list(_SCORERS)
