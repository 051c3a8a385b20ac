"""Cross-fit the default regressors on a table, and make features of their output."""

from collections.abc import Callable

import numpy as np

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld._utils.folds import Splits
from sklearn_lld._utils.threads import one_blas_thread
from sklearn_lld.distribution._stacking.blend import learn_blend, locate, make_features
from sklearn_lld.distribution._stacking.columns import (
    Column,
    count_levels,
    encode,
    learn_encodings,
)
from sklearn_lld.distribution._stacking.learners.basis import (
    bin_table,
    expand,
    learn_basis,
)
from sklearn_lld.distribution._stacking.learners.ensemble import (
    MAX_RIDGE_ROWS,
    Problem,
    fit_fold,
    predict_fold,
)
from sklearn_lld.distribution._stacking.learners.ridge import fit_ridge

# The final model also sees so many columns and levels, which may shape the tails.
MAX_PASSED = 24


@one_blas_thread()
def fit_default(
    columns: list[Column],
    scores: np.ndarray,
    counts: np.ndarray,
    splits: Splits,
    rng: np.random.Generator,
    run: Callable,
) -> tuple[dict, np.ndarray]:
    """The fitted state, and the features of the test rows, fold after fold."""
    encodings = learn_encodings(columns)
    table = encode(columns, encodings)
    basis = learn_basis(table, count_levels(encodings))
    problem = Problem(table, basis, bin_table(table, basis), scores, counts)
    jobs = [
        (*split, own) for split, own in zip(splits, rng.spawn(len(splits)), strict=True)
    ]
    models, predicted = zip(*run(fit_fold, problem, jobs), strict=True)

    tested = np.concatenate([test for _, test in splits])
    table, scores, counts = table[tested], scores[tested], counts[tested]
    predictions = np.concatenate(predicted)
    blend = learn_blend(predictions, scores, counts)
    location, curves = locate(predictions, blend)
    # The root of an error's size is nearly Gaussian, which suits least squares.
    sizes = np.sqrt(np.abs(scores - location)) + 1e-9
    sizes /= np.average(sizes, weights=counts)
    folds = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
    spreads = _fit_spreads(table, basis, curves, sizes, counts, folds)
    state = {
        "encodings": encodings,
        "basis": basis,
        "folds": list(models),
        "blend": blend,
        "spread": spreads.mean(axis=0),
        "passed": _choose_passed(table, basis, models),
    }
    parts = np.split(np.arange(len(folds)), np.flatnonzero(np.diff(folds)) + 1)
    features = [
        _features(state | {"spread": spread}, table[rows], predictions[rows])
        for rows, spread in zip(parts, spreads, strict=True)
    ]
    return state, np.concatenate(features)


def default_features(state: dict, columns: list[Column]) -> np.ndarray:
    """The features of new rows, from the mean of the folds' models."""
    table, basis = encode(columns, state["encodings"]), state["basis"]
    bins = bin_table(table, basis)
    total = sum(predict_fold(model, table, basis, bins) for model in state["folds"])
    return _features(state, table, np.divide(total, len(state["folds"])))


def _features(state: dict, table: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    blocks = []
    for rows in row_blocks(len(table), len(state["spread"])):
        location, curves = locate(predictions[rows], state["blend"])
        expanded = expand(table[rows], state["basis"])
        spread = np.c_[expanded, curves] @ state["spread"][:-1] + state["spread"][-1]
        passed = expanded[:, state["passed"]]
        blocks.append(make_features(location, curves, spread, passed))
    return np.concatenate(blocks)


def _fit_spreads(
    table: np.ndarray,
    basis: dict,
    curves: np.ndarray,
    sizes: np.ndarray,
    counts: np.ndarray,
    folds: np.ndarray,
) -> np.ndarray:
    """For each fold, an additive model of the others' errors; the intercept is last."""
    some = slice(None, None, 1 + len(table) // MAX_RIDGE_ROWS)
    X = np.c_[expand(table[some], basis), curves[some].astype(np.float32)]
    groups = np.r_[basis["columns"], np.full(curves.shape[1], table.shape[1])]
    spreads = []
    for fold in range(folds.max() + 1):
        if (rows := folds[some] != fold).any():
            fit = fit_ridge(X[rows], sizes[some][rows], counts[some][rows], groups)
        else:
            fit = np.zeros(len(groups)), 1
        spreads.append(np.r_[fit])
    return np.array(spreads)


def _choose_passed(table: np.ndarray, basis: dict, models: tuple) -> np.ndarray:
    """The numbers and levels of the basis that matter most."""
    some = table[:: 1 + len(table) // MAX_RIDGE_ROWS]
    effects = np.mean([model["effects"] for model in models], axis=0)
    weight = effects[basis["columns"]] * expand(some, basis).std(axis=0)
    weight[len(basis["edges"]) :][: len(basis["starts"])] = 0
    return np.argsort(-weight, kind="stable")[: min(MAX_PASSED, np.sum(weight > 0))]
