"""One curve for each number, and one effect for each level of a category."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sklearn_lld._tables.encoding import RARE, Table
from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.distribution._stacking.learners.basis import Basis
from sklearn_lld.distribution._stacking.learners.ridge import fit_ridge

# The ridge regression has a few hundred weights, and gains little from more rows.
MAX_ROWS = 15_000
# Passes over the categories that have more levels than flags.
N_SWEEPS = 3


@dataclass(frozen=True)
class Additive:
    """An additive model.

    Attributes
    ----------
    basis : Basis
    coef : ndarray
        Of the basis' numbers and ramps.
    levels : list of ndarray
        For each category, the effect of each code.
    intercept : float
    importances : ndarray of shape (n_numbers + n_categories,)
        The standard deviation of each column's effect.
    """

    basis: Basis
    coef: np.ndarray
    levels: list[np.ndarray]
    intercept: float
    importances: np.ndarray

    @classmethod
    def fit(
        cls,
        table: Table,
        y: np.ndarray,
        counts: np.ndarray,
        basis: Basis,
        n_codes: np.ndarray,
    ) -> Self:
        """Common levels are fitted with the curves; the others take what is left."""
        some = slice(None, None, 1 + len(y) // MAX_ROWS)
        X, sources = basis.expand(table.take(some)), basis.sources
        n_curves = len(sources) - basis.n_flags.sum()

        def fit_flagged(unflagged: list[np.ndarray]) -> Any:
            rest = y - _level_effects(unflagged, table.codes).sum(axis=0)
            coef, intercept = fit_ridge(X, rest[some], counts[some], sources)
            flagged = np.split(coef[n_curves:], basis.n_flags.cumsum())
            levels = [own.copy() for own in unflagged]
            for own, effects in zip(levels, flagged, strict=False):
                own[1 : 1 + len(effects)] += effects
            by_source = sources[:n_curves] == np.arange(len(basis.numbers))[:, None]
            curves = (by_source * coef[:n_curves]).astype(X.dtype) @ X.T[:n_curves]
            effects = np.vstack([curves, _level_effects(levels, table.codes[some])])
            return cls(basis, coef[:n_curves], levels, intercept, effects.std(axis=1))

        unflagged = [np.zeros(n) for n in n_codes]
        model = fit_flagged(unflagged)
        if not (long := np.flatnonzero(n_codes > basis.n_flags + 1)).size:
            return model
        errors = y - model.predict(table)[-1]
        for j in np.tile(long, N_SWEEPS):
            codes = table.codes[:, j]
            errors += unflagged[j][codes]
            unflagged[j] = _shrunk_means(
                codes, errors, counts, n_codes[j], basis.n_flags[j]
            )
            errors -= unflagged[j][codes]
        return fit_flagged(unflagged)

    def predict(self, table: Table) -> np.ndarray:
        """As rows: each category's effect, and last the prediction."""
        effects = _level_effects(self.levels, table.codes)
        curves = replace(self.basis, n_flags=0 * self.basis.n_flags)
        total = self.intercept + effects.sum(axis=0)
        for rows in row_blocks(len(total), len(self.coef), 2**18):
            total[rows] += curves.expand(table.take(rows)) @ self.coef
        return np.vstack([effects, total])


def _level_effects(levels: list[np.ndarray], codes: np.ndarray) -> np.ndarray:
    effects = [own[column] for own, column in zip(levels, codes.T, strict=True)]
    return np.reshape(effects, (len(levels), len(codes)))


def _shrunk_means(
    codes: np.ndarray,
    errors: np.ndarray,
    counts: np.ndarray,
    n_codes: int,
    n_flags: int,
) -> np.ndarray:
    """The mean error of each level that has no flag, as a random effect."""
    sizes = np.bincount(codes, counts, n_codes)
    sums = np.bincount(codes, counts * errors, n_codes)
    means = np.divide(sums, sizes, out=np.zeros(n_codes), where=sizes > 0)
    within = counts @ (errors - means[codes]) ** 2
    noise = within / max(counts.sum() - np.count_nonzero(sizes), 1) + 1e-12
    sizes[RARE : n_flags + 1] = 0
    # What the means vary by, beyond what noise would make them.
    excess = sizes @ means**2 - np.count_nonzero(sizes) * noise
    odds = sizes * max(excess, 0) / (sizes.sum() + 1e-12) / noise
    return means * odds / (1 + odds)
