"""Fit a user's estimator so that weights and groups reach the parts that take them.

scikit-learn's metadata routing does this for any meta-estimator, once each part has
said what it wants. It refuses AdaBoost and estimators from other libraries, though. So
where plain keywords such as `ridge__sample_weight` reach every part, they are used.
"""

from collections.abc import Iterator
from typing import Any

from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    get_routing_for_object,
)
from sklearn.utils.validation import has_fit_parameter

from sklearn_lld._utils.unwrap import is_search

# The keywords of `fit` that deliver one kind of metadata; None if only routing can.
Keywords = list[str] | None


def fit_with(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    params: dict[str, Any] | None = None,
) -> Any:
    """Fit `estimator`, which must be a clone: its parts' unset requests may be set.

    A request that the user made, as with `set_fit_request`, is always heeded.

    Parameters
    ----------
    estimator : estimator
        Alone, or a pipeline, search or ensemble of any depth.
    X, y : array-like
        Passed on as they are.
    sample_weight : array-like of shape (n_samples,), default=None
        For every model and scorer, but not for the transformers before a model.
    groups : array-like of shape (n_samples,), default=None
        For every part and splitter that takes groups, if there is any.
    params : dict, default=None
        The user's own arguments for `fit`, named as their setting of routing demands.

    Returns
    -------
    estimator
        The same object, fitted.
    """
    params = params or {}
    given = {"sample_weight": sample_weight, "groups": groups}
    metadata = {name: value for name, value in given.items() if value is not None}
    keywords = {name: _keywords(estimator, name) for name in metadata}
    routing = None in keywords.values()
    if params and get_config()["enable_metadata_routing"]:
        routing = True
    elif params and routing:
        raise ValueError(
            f"{' and '.join(metadata)} can reach the parts of this estimator together "
            f"with {sorted(params)} only under "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    with config_context(enable_metadata_routing=routing):
        if routing and _is_router(estimator):
            for name in metadata:
                _set_requests(estimator, name, wanted=True)
                keywords[name] = [name] if _asks_for(estimator, name) else []
        passed = {k: metadata[name] for name in metadata for k in keywords[name] or ()}
        estimator.fit(X, y, **(passed | params))
    return estimator


def _keywords(estimator: Any, name: str) -> Keywords:
    """The keywords that deliver the metadata `name` while routing is off."""
    if not hasattr(estimator, "fit") or isinstance(estimator, FrozenEstimator):
        return []
    if isinstance(estimator, Pipeline):
        return _pipeline_keywords(estimator, name)
    if isinstance(estimator, TransformedTargetRegressor):
        regressor = estimator.regressor
        return _keywords(LinearRegression() if regressor is None else regressor, name)
    if _request(estimator, "fit", name) not in (None, True):
        return []
    if is_search(estimator):
        return _search_keywords(estimator, name)
    if isinstance(estimator, RFECV):  # Its signature does not show what it takes.
        if name == "sample_weight":
            return None
        return [name] if _splits_by_group(estimator.cv) else []
    parts = list(_parts(estimator)) if _is_router(estimator) else []
    inner = [_keywords(part, name) for part in parts if hasattr(part, "fit")]
    if name == "groups":
        if has_fit_parameter(estimator, name):
            return [name]
        hidden = any(own != [] for own in inner) or any(map(_splits_by_group, parts))
        return None if hidden else []
    # Bagging weights any part, by resampling; a vote only passes the keyword on.
    resamples = has_fit_parameter(estimator, name) and hasattr(estimator, "estimator")
    # A model that takes no weights gets them too, so that its own error says so.
    plain = all(inner) if resamples else all(own == [name] for own in inner)
    return [name] if plain else None


def _pipeline_keywords(pipeline: Pipeline, name: str) -> Keywords:
    keywords = []
    for prefix, step in pipeline.steps:
        if name == "groups" or step is pipeline[-1]:
            inner = _keywords(step, name)
        else:
            inner = None if _asks_for(step, name) else []
        if inner is None:
            return None
        keywords += [f"{prefix}__{keyword}" for keyword in inner]
    return keywords


def _search_keywords(search: Any, name: str) -> Keywords:
    inner = _keywords(search.estimator, name)
    if name == "sample_weight":
        # Without routing, the scorer is weighted if and only if this keyword is given.
        requests = {_request(part, "score", name) for part in _parts(search)}
        return inner if requests <= {None, True} else None
    if inner is None or name in inner:  # A search keeps that keyword for its splitter.
        return None
    return [name, *inner] if _splits_by_group(search.cv) else inner


def _set_requests(part: Any, name: str, wanted: bool) -> None:
    """Answer `wanted` for `part` and all within it, wherever the user has not."""
    for method in ("fit", "score"):
        requests = getattr(_own_requests(part), method).requests
        if name in requests and requests[name] is None:
            getattr(part, f"set_{method}_request")(**{name: wanted})
    if not _is_router(part):
        is_model = hasattr(part, "predict") and not isinstance(part, FrozenEstimator)
        unable = name not in _own_requests(part).fit.requests
        if name == "sample_weight" and wanted and is_model and unable:
            raise TypeError(f"sample_weight cannot reach {type(part).__name__}.fit.")
        return
    if name == "sample_weight":
        _expose_scorers(part)
    for inner in _parts(part):
        if isinstance(part, Pipeline):
            transforms = inner is not part[-1]
        else:
            transforms = hasattr(inner, "transform") and not hasattr(inner, "predict")
        _set_requests(inner, name, wanted and (name == "groups" or not transforms))


def _expose_scorers(part: Any) -> None:
    """Put scorers in place of their names, as only an object can hold a request."""
    if isinstance(part, Pipeline):  # scikit-learn 1.6 asks it, and not its last step.
        part.set_score_request(sample_weight=True)
    scoring = getattr(part, "scoring", None)
    if scoring is None and isinstance(part, RFECV):
        scoring = "accuracy" if is_classifier(part) else "r2"
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        part.scoring = {name: get_scorer(scorer) for name, scorer in scoring.items()}
    elif scoring is not None:
        part.scoring = get_scorer(scoring)


def _parts(estimator: Any) -> Iterator[Any]:
    """The estimators, splitters and scorers among an estimator's own parameters."""
    values = [estimator.get_params(deep=False)]
    while values:
        value = values.pop()
        if isinstance(value, dict | list | tuple):
            values += value.values() if isinstance(value, dict) else value
        elif any(
            hasattr(value, a) for a in ("fit", "get_n_splits", "set_score_request")
        ):
            yield value


def _routing(part: Any) -> MetadataRequest | MetadataRouter:
    try:
        # With routing off, RidgeCV recurses without end when it is asked.
        with config_context(enable_metadata_routing=True):
            return get_routing_for_object(part)
    except NotImplementedError:  # As AdaBoost raises, and whatever holds it.
        return MetadataRouter(owner=type(part).__name__)


def _is_router(part: Any) -> bool:
    """Whether scikit-learn passes metadata on to the parts within this one."""
    return isinstance(_routing(part), MetadataRouter)


def _own_requests(part: Any) -> MetadataRequest:
    """What `part` asks for itself, apart from what its own parts ask for."""
    routing = _routing(part)
    if isinstance(routing, MetadataRequest):
        return routing
    own = dict(routing).get("$self_request")
    return own.router if own else get_routing_for_object(None)


def _request(part: Any, method: str, name: str) -> bool | str | None:
    """True, False or an alias; None if nothing was said."""
    return getattr(_own_requests(part), method).requests.get(name)


def _asks_for(part: Any, name: str) -> bool:
    """Whether `part`, or any part within it, has requested `name` for fitting."""
    if any(_routing(part).consumes(method, [name]) for method in ("fit", "split")):
        return True
    # `consumes` overlooks what a pipeline's steps ask for through `fit_transform`.
    return _is_router(part) and any(_asks_for(inner, name) for inner in _parts(part))


def _splits_by_group(cv: Any) -> bool:
    if not hasattr(cv, "get_n_splits"):
        return False
    # scikit-learn's other splitters warn if given groups. A user's own may need them.
    custom = not type(cv).__module__.startswith("sklearn.")
    return custom or bool(get_routing_for_object(cv).consumes("split", ["groups"]))
