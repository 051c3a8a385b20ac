"""A plain linear regression in double precision, on any number of columns.

It finds what curves and trees blur: a label that is a sum of columns, a small
difference between the channels of a spectrum, or a few columns among thousands.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.distribution._stacking.learners.ridge import (
    NormalEquations,
    best_penalty,
)

# The time is cubic in the shorter side of X, and a few seconds at this length.
MAX_SIDE = 2000
# With more rows than this for each column, the coefficients hardly change.
ROWS_PER_COLUMN = 500
N_UPDATES = 6
# With more columns an observation than this, a penalty for each would follow noise.
# Here the two ways to fit are about as good.
WIDE_SHARE = 1 / 8


@dataclass(frozen=True)
class LinearModel:
    """Coefficients of shape (n_columns,), and an intercept."""

    coef: np.ndarray
    intercept: float

    @classmethod
    def fit(cls, X: np.ndarray, y: np.ndarray, counts: np.ndarray) -> Self:
        coef, used = np.zeros(X.shape[1]), _columns_to_use(X, y, counts)
        X = X[:, used]
        is_wide = X.shape[1] > min(len(X), WIDE_SHARE * counts.sum())
        fit = _fit_wide if is_wide else _fit_tall
        coef[used], intercept = fit(X, y, counts)
        return cls(coef, intercept)

    def predict(self, X: np.ndarray) -> np.ndarray:
        blocks = [X[rows] @ self.coef for rows in row_blocks(*X.shape)]
        return np.concatenate(blocks) + self.intercept


def correlations(X: np.ndarray, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The squared correlation of each column with y."""
    weights = counts / counts.sum()
    y, found = y - weights @ y, np.empty(X.shape[1])
    for columns in row_blocks(*X.T.shape):
        block = X[:, columns] - weights @ X[:, columns]
        variances = (weights @ block**2) * (weights @ y**2)
        found[columns] = ((weights * y) @ block) ** 2 / (variances + 1e-300)
    return found


def _columns_to_use(X: np.ndarray, y: np.ndarray, counts: np.ndarray) -> Any:
    if min(X.shape) <= MAX_SIDE:
        return slice(None)
    return np.argsort(-correlations(X, y, counts))[:MAX_SIDE]


def _fit_tall(
    X: np.ndarray, y: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, float]:
    """Give each column a penalty of its own."""
    equations = NormalEquations.of(X.astype(float), y, counts)
    # In these units no column is so large that the others vanish in its rounding.
    units = np.sqrt(np.maximum(equations.gram.diagonal() / equations.n, 1))
    equations = equations._replace(
        gram=equations.gram / np.outer(units, units),
        moments=equations.moments / units,
        x_mean=equations.x_mean / units,
        least_penalties=equations.least_penalties / units**2,
    )
    variances, axes = np.linalg.eigh(equations.gram)
    variances = np.maximum(variances, 1e-13 * equations.n)
    explained = (equations.moments @ axes) ** 2 / variances
    start = best_penalty(variances, explained, equations.total, equations.n)
    penalties = equations.tune(np.arange(X.shape[1]), start, N_UPDATES)
    coef, intercept = equations.solve(penalties)
    return coef / units, intercept


def _fit_wide(
    X: np.ndarray, y: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, float]:
    """Fit the principal components of all columns, beside the few that stand out."""
    n, root, blocks = counts.sum(), np.sqrt(counts), list(row_blocks(*X.T.shape))
    x_mean = np.concatenate([counts @ X[:, columns] / n for columns in blocks])

    def centred(columns: slice | np.ndarray) -> np.ndarray:
        return (X[:, columns] - x_mean[columns]) * root[:, None]

    if by_rows := X.shape[1] > len(X):  # Either side gives the same spectrum.
        products = sum(block @ block.T for block in map(centred, blocks))
    else:
        products = (whole := centred(slice(None))).T @ whole
    variances, axes = np.linalg.eigh(products)
    kept = variances > 1e-13 * max(variances[-1], n)
    variances, axes = variances[kept], axes[:, kept]
    axes = axes if by_rows else whole @ axes / np.sqrt(variances)
    target = (y - counts @ y / n) * root
    if not (kept.any() and target.any()):
        return np.zeros(X.shape[1]), counts @ y / n
    along = target @ axes
    start = best_penalty(variances, along**2, target @ target, n)

    # Each column's squared z score, with what the columns share taken out of both.
    whiten = axes / np.sqrt(variances + start)
    white = target @ whiten
    scores = np.concatenate(
        [
            (white @ block) ** 2 / (np.vecdot(block.T, block.T) + 1e-300)
            for block in (whiten.T @ centred(columns) for columns in blocks)
        ]
    )
    own = _outstanding(scores / (np.mean(white**2) + 1e-300), limit=len(X))

    # Where columns each measure y with noise of their own, this sum of them is best.
    chosen = whiten.T @ centred(own)
    slopes = white @ chosen / (white @ white)
    noises = np.sum((chosen - np.outer(white, slopes)) ** 2, axis=0)
    # A column may measure y exactly.
    noises += 1e-12 * np.vecdot(chosen.T, chosen.T) + 1e-300
    combination = slopes / np.maximum(noises, 1e-6 * noises.max(initial=0))
    combination *= np.sqrt(len(own)) / (np.linalg.norm(combination) or 1)
    mixing = np.c_[np.eye(len(own)), combination]

    design = np.c_[centred(own) @ mixing, axes * np.sqrt(variances)] / root[:, None]
    equations = NormalEquations.of(design, y, counts)
    groups = np.repeat([0, 1, 2], [len(own), 1, len(variances)])
    start = min(start, n)  # A penalty that silences all would never leave that state.
    weights, intercept = equations.solve(equations.tune(groups, start, 2 * N_UPDATES))
    of_own, of_components = np.split(weights, [len(own) + 1])
    dual = axes @ (of_components / np.sqrt(variances))
    coef = np.concatenate([dual @ centred(columns) for columns in blocks])
    coef[own] += mixing @ of_own
    return coef, intercept - x_mean @ coef


def _outstanding(scores: np.ndarray, limit: int) -> np.ndarray:
    """The largest squared z scores, for as long as they exceed those of pure noise."""
    order = np.argsort(-scores)[:limit]
    by_chance = 2 * np.log(len(scores) / np.arange(1, len(order) + 1))
    return order[: np.r_[0, np.cumsum(scores[order] - by_chance)].argmax()]
