"""The measures as scorers for searches and cross-validation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRequest

from sklearn_lld._labels.kernels import SINGLE, encode
from sklearn_lld._labels.unwrap import grid_and_distributions
from sklearn_lld._utils.validation import check_option, check_target
from sklearn_lld.metrics import _distances, _ordinal


def _mean_mae_by_range(*args: Any, **kwargs: Any) -> float:
    return float(_ordinal.mae_by_range(*args, **kwargs).mae.mean())


def _labels(estimator: Any, X: Any, y: np.ndarray) -> tuple:
    return y, estimator.predict(X)


def _distributions(estimator: Any, X: Any, y: np.ndarray) -> tuple:
    if y.ndim == 2 and np.ndim(predicted := estimator.predict(X)) == 2:
        return y, predicted
    labels, distributions = grid_and_distributions(estimator, X)
    # Spreading the truth by the model's own width would favour the widest.
    return y if y.ndim == 2 else encode(y, labels, SINGLE), distributions


def _distributions_on_grid(estimator: Any, X: Any, y: np.ndarray) -> tuple:
    labels, distributions = grid_and_distributions(estimator, X)
    return y, distributions, labels


# For each name, the measure and how to get its arguments.
_SCORERS: dict[str, tuple[Callable[..., float], Callable[..., tuple]]] = {
    "cosine": (_distances.cosine, _distributions),
    "cumulative_score": (_ordinal.cumulative_score, _labels),
    "intersection": (_distances.intersection, _distributions),
    "neg_canberra": (_distances.canberra, _distributions),
    "neg_chebyshev": (_distances.chebyshev, _distributions),
    "neg_clark": (_distances.clark, _distributions),
    "neg_kl_divergence": (_distances.kl_divergence, _distributions),
    "neg_mae_by_range": (_mean_mae_by_range, _labels),
    "neg_ranked_probability_score": (
        _ordinal.ranked_probability_score,
        _distributions_on_grid,
    ),
}


class _Scorer:
    def __init__(self, name: str, kwargs: dict[str, Any]) -> None:
        self.name, self.kwargs = name, kwargs

    def __call__(
        self,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        measure, arguments = _SCORERS[self.name]
        value = measure(
            *arguments(estimator, X, check_target(y, "y")),
            sample_weight=sample_weight,
            **self.kwargs,
        )
        return -value if self.name.startswith("neg_") else value

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def __reduce__(self) -> tuple:
        # A saved search then names only public objects.
        return partial(get_scorer, self.name, **self.kwargs), ()

    def __repr__(self) -> str:
        options = "".join(f", {key}={value!r}" for key, value in self.kwargs.items())
        return f"get_scorer({self.name!r}{options})"


def get_scorer(name: str, **kwargs: Any) -> Callable[..., float]:
    """Return a scorer for `scoring=`; higher is better, hence the `neg_` names.

    Scorers work through pipelines and searches, and accept test labels beyond the
    fitted grid. Against scalar labels, a distance between distributions takes the truth
    to be the nearest label. "neg_mae_by_range" gives each range an equal say.

    Parameters
    ----------
    name : str
        One of :func:`get_scorer_names`.
    **kwargs : dict
        Passed to the measure, such as `tolerance` or `bins`.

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
    ['cosine', 'cumulative_score', 'intersection']
    """
    return list(_SCORERS)
