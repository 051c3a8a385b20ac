"""The three default regressors of one fold: additive, smooth, and trees.

The additive model comes first. It tells the others which columns matter, turns each
category into a number, and gives them a prediction to improve on.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.distribution._stacking.learners.basis import (
    expand,
    learn_edges,
    to_bins,
)
from sklearn_lld.distribution._stacking.learners.kernel import (
    fit_kernel,
    predict_kernel,
)
from sklearn_lld.distribution._stacking.learners.ridge import fit_ridge
from sklearn_lld.distribution._stacking.learners.trees import fit_trees, predict_trees

# The ridge regressions have a few hundred weights, and gain little from more rows.
MAX_RIDGE_ROWS = 40_000
# Waves through more columns than this are too thinly spread to find anything.
MAX_KERNEL_COLUMNS = 32
# The others start from this share of the additive fit, so that they can undo its noise.
HEAD_START = 0.8


class Problem(NamedTuple):
    """An encoded table with its basis and bins, and standardised labels."""

    table: np.ndarray
    basis: dict
    bins: np.ndarray
    scores: np.ndarray
    counts: np.ndarray


def fit_fold(
    problem: Problem, job: tuple[np.ndarray, np.ndarray, np.random.Generator]
) -> tuple[dict, np.ndarray]:
    """Fit on the training rows; return the model and its predictions of the others."""
    (table, basis, bins, scores, counts), (train, test, rng) = problem, job
    train = rng.permutation(train)
    some, n_numbers = train[:MAX_RIDGE_ROWS], len(basis["edges"])
    expanded, sources = expand(table[some], basis), basis["columns"]
    coef, intercept = fit_ridge(expanded, scores[some], counts[some], sources)
    by_column = sparse.csr_array(
        (coef, (sources, np.arange(len(coef)))), (table.shape[1], len(coef))
    )
    effects = (by_column @ expanded.T).std(axis=1) + 1e-6
    model: dict = {"coef": coef, "intercept": intercept, "effects": effects}

    derived = _derive(model, table[train], basis)
    model["edges"] = [learn_edges(column) for column in derived.T]
    rest = scores[train] - HEAD_START * derived[:, -1]
    # A column with no effect of its own may still act together with another.
    relevance = np.r_[effects, effects[n_numbers:], effects.max()] + effects.mean() / 2
    all_bins = _all_bins(model, bins[:, train], derived)
    model["trees"] = fit_trees(all_bins, rest, counts[train], relevance, rng)

    relevance = np.r_[effects, effects.max()] + effects.mean() / 10
    model["smooth"] = smooth = np.argsort(-relevance)[:MAX_KERNEL_COLUMNS]
    numbers = np.c_[table[some, :n_numbers], derived[: len(some)]][:, smooth]
    model["kernel"] = fit_kernel(
        numbers, rest[: len(some)], counts[some], relevance[smooth], rng
    )
    return model, predict_fold(model, table[test], basis, bins[:, test])


def predict_fold(
    model: dict, table: np.ndarray, basis: dict, bins: np.ndarray
) -> np.ndarray:
    """The three regressors' predictions; shape (n_rows, 3)."""
    derived = _derive(model, table, basis)
    numbers = np.c_[table[:, : len(basis["edges"])], derived][:, model["smooth"]]
    blocks = row_blocks(len(table), len(model["kernel"]["coef"]))
    smooth = np.concatenate(
        [predict_kernel(model["kernel"], numbers[b]) for b in blocks]
    )
    trees = predict_trees(model["trees"], _all_bins(model, bins, derived))
    additive = derived[:, -1]
    return np.c_[additive, HEAD_START * additive[:, None] + np.c_[smooth, trees]]


def _derive(model: dict, table: np.ndarray, basis: dict) -> np.ndarray:
    """The effect of each row's level in each category, and the additive prediction."""
    coef, n_levels = model["coef"], basis["n_levels"]
    blocks = row_blocks(len(table), len(coef))
    total = np.concatenate([expand(table[rows], basis) @ coef for rows in blocks])
    codes = table[:, len(basis["edges"]) :].astype(np.intp)
    index = len(coef) - n_levels[::-1].cumsum()[::-1] + codes - 1
    effects = np.where(codes, coef[index], 0)
    return np.c_[effects, total + model["intercept"]].astype(np.float32)


def _all_bins(model: dict, bins: np.ndarray, derived: np.ndarray) -> np.ndarray:
    return np.vstack([bins, *map(to_bins, derived.T, model["edges"])])
