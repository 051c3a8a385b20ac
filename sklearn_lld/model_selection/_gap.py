"""The gap between predicted and true labels, free of its trend with the label."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import clone
from sklearn.linear_model import LinearRegression
from sklearn.utils import Bunch

from sklearn_lld._utils.folds import Splits, make_splits
from sklearn_lld._utils.validation import check_vector, check_weights
from sklearn_lld.model_selection._folds import CrossValidation


def cross_val_gap(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    cv: Any = None,
    trend: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
) -> Bunch:
    """Find how much older or younger than their age each row looks.

    Predictions shrink towards the middle, so the raw gap, prediction minus label, falls
    as the label rises. That trend is learned in five inner folds of each training fold,
    and taken off its test rows. So no row's label shapes its own prediction, nor the
    trend that corrects it, and each fold costs six fits.

    Parameters
    ----------
    estimator : estimator
        Any regressor, alone or in a pipeline or a search.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Features.
    y : array-like of shape (n_samples,)
        Labels, such as ages.
    groups : array-like of shape (n_samples,), default=None
        Who or what each row belongs to. Inner folds keep each group together, and it
        reaches every step, search and model within `estimator` that takes groups.
    cv : int, cross-validation generator or iterable, default=None
        Folds that test each row once. An integer, or None for five, shuffles the rows
        or whole groups, in the same way at every call.
    trend : regressor, default=None
        Predicts the raw gap from the label, given as one column. None is a straight
        line.
    n_jobs : int, default=None
        How many fits joblib runs at once.
    verbose : int, default=0
        Whether to show a progress bar.
    params : dict, default=None
        Arguments for `fit`. Those with one entry a row are split along with the rows.
        A `sample_weight` among them also weights the trend, if it is the straight line.

    Returns
    -------
    Bunch
        `prediction`; `raw_gap`, which is `prediction - y`; and `gap`, the raw gap less
        its trend. Each has shape (n_samples,).

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn_lld.datasets import make_ageing
    >>> from sklearn_lld.model_selection import cross_val_gap
    >>> faces = make_ageing(noise=2, random_state=0)
    >>> result = cross_val_gap(Ridge(), faces.data, faces.target, groups=faces.groups)
    >>> bool(np.corrcoef(result.raw_gap, faces.target)[0, 1] < -0.4)
    True
    >>> bool(abs(np.corrcoef(result.gap, faces.target)[0, 1]) < 0.1)
    True
    """
    labels = check_vector(y, "y")
    validation = CrossValidation.make(estimator, X, y, groups, params)
    rows = np.arange(len(labels))
    units = rows if validation.groups is None else validation.groups
    # Groups are dealt to folds in the order of random keys, so no label shapes a fold.
    keys = np.random.default_rng(0).random(len(rows))
    if cv is None or isinstance(cv, Integral):
        outer = validation._replace(groups=units).partition(cv, keys)
    else:
        outer = validation.partition(cv, labels)
    inner = [_inner_splits(train, units, keys) for train, _ in outer]
    splits = outer + [split for folds in inner for split in folds]
    results = iter(validation.run(_predict, splits, n_jobs, verbose))

    prediction, expected, held_out = np.empty((3, len(rows)))
    for _, test in outer:
        prediction[test] = next(results)
    weights = _sample_weight(validation.params, len(rows))
    for (train, test), folds in zip(outer, inner, strict=True):
        for _, inner_test in folds:
            held_out[inner_test] = next(results)
        data = labels[train, None], held_out[train] - labels[train]
        if trend is None:
            fitted = LinearRegression().fit(*data, weights[train])
        else:
            fitted = clone(trend).fit(*data)
        expected[test] = fitted.predict(labels[test, None])
    raw_gap = prediction - labels
    return Bunch(prediction=prediction, raw_gap=raw_gap, gap=raw_gap - expected)


def _inner_splits(train: np.ndarray, units: np.ndarray, keys: np.ndarray) -> Splits:
    splits = make_splits(None, train, keys[train], units[train], np.ones(len(train)))
    return [(train[fit], train[test]) for fit, test in splits]


def _predict(estimator: Any, X: Any) -> np.ndarray:
    return np.ravel(estimator.predict(X))


def _sample_weight(params: dict[str, Any], n_rows: int) -> np.ndarray:
    given = (params[name] for name in params if name.endswith("sample_weight"))
    return check_weights(next(given, None), n_rows)
