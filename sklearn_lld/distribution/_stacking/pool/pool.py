"""Pool several models of the distribution, by their CRPS on held-out rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from sklearn_lld._labels.calibration import Calibration
from sklearn_lld._labels.cells import is_scale
from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.grid import Grid
from sklearn_lld._tables.encoding import Table
from sklearn_lld.distribution._regressor import IISLLDRegressor
from sklearn_lld.distribution._stacking.features import Features
from sklearn_lld.distribution._stacking.judged import Judged
from sklearn_lld.distribution._stacking.pool.forest import ForestPart
from sklearn_lld.distribution._stacking.pool.linear import LinearPart
from sklearn_lld.distribution._stacking.pool.mixtures import best_mixture, mix
from sklearn_lld.distribution._stacking.pool.race import TRIAL_TREES, Contest
from sklearn_lld.distribution._stacking.scale import tame

# The features are estimates themselves, so a closer fit of them changes nothing.
TOL = 1e-3
# On a grid of about a hundred labels this doubles the penalty on the gentlest curve.
SMOOTHNESS = 1e5
# The forest is tried as this share of a mixture, since it gains by being different.
FOREST_SHARE = 0.4
# Moving cells blur the values that many rows share, so they must gain this much.
MOVING_GAIN = 0.01


@dataclass(frozen=True)
class Pool:
    """What is mixed with the final estimator's distributions.

    Attributes
    ----------
    residual : IISLLDRegressor
        The model of `(y - shift) / scale`.
    linear : LinearPart or None
    forest : ForestPart or None
    weights : ndarray of shape (n_parts,)
        Of the final estimator, and then of those of the above that there are.
    moves : bool
        Whether the cells are the residual's, and so move with each row's prediction.
    floor : float or None
        The least value of the residual's distributions.
    """

    residual: IISLLDRegressor
    linear: LinearPart | None
    forest: ForestPart | None
    weights: np.ndarray
    moves: bool
    floor: float | None

    @classmethod
    def learn(
        cls,
        features: Features,
        y: np.ndarray,
        judged: Judged,
        of_final: LabelDistributions,
        contest: Contest | None,
    ) -> tuple[Self, Calibration]:
        """Weigh the parts; all arguments are of the held-out rows."""
        residual, of_residual = _fit_residual(features, y, judged)
        some = judged.weighing_rows
        parts, y, judged = [of_final, of_residual], y[some], judged.take(some)
        counts = judged.counts

        # On a scale, such as whole years, every answer is to be one of its labels.
        frames = parts[:1] if is_scale(of_final.cells) else parts
        pools = [best_mixture(frame, parts, y, counts) for frame in frames]
        losses = [counts @ pool._crps(y) for _, pool in pools]
        moves = bool(losses[-1] < (1 - MOVING_GAIN) * losses[0])
        (weights, pool), linear, forest = pools[moves], None, None

        def earns_place(held_out: LabelDistributions | None) -> bool:
            nonlocal weights, pool
            if held_out is None:
                return False
            tried = best_mixture(pool, [*parts, held_out], y, counts)
            if earned := tried[0][-1] > 0:
                weights, pool = tried
                parts.append(held_out)
            return earned

        if contest:
            # The linear model is slow, and unless it could do alone it adds little.
            if earns_place(contest.race(contest.linear, 1, pool, judged)):
                linear = contest.linear()
            grid = Grid.of(of_final.labels)._replace(cells=of_final.cells)
            small_forest = partial(contest.forest, grid, n_trees=TRIAL_TREES)
            if earns_place(contest.race(small_forest, FOREST_SHARE, pool, judged)):
                forest = contest.forest(grid)
        learnt = cls(residual, linear, forest, weights, moves, of_residual.floor)
        calibration = Calibration(None, of_final.max_coverage)
        return learnt, calibration.stretched(pool._ranks(y), counts)

    @classmethod
    def of_residual(
        cls, features: Features, y: np.ndarray, judged: Judged, max_coverage: float
    ) -> tuple[Self, Calibration]:
        """The residual's model alone, for labels that will leave their grid."""
        residuals = (y - features.shift) / features.scale
        # A fold's mean error tells how far the future may stray, but not which way.
        biases = judged.fold_means(tame(residuals, judged.counts))
        residuals = np.r_[residuals, residuals - 2 * biases]
        twice = judged.take(np.tile(np.arange(len(y)), 2))
        model = IISLLDRegressor(smoothness=SMOOTHNESS, tol=TOL)
        X = np.tile(features.of_residual, (2, 1))
        model._fit(
            X, residuals, None, twice._replace(counts=twice.counts / 2).observations
        )
        learnt = cls(model, None, None, np.array([0.0, 1.0]), True, _floor(y))
        return learnt, Calibration(model.interval_tails_, max_coverage)

    def predict(
        self, features: Features, of_final: LabelDistributions, table: Table | None
    ) -> LabelDistributions:
        of_residual = self.residual._distributions(features.of_residual)
        parts = [of_final, _placed(of_residual, features, self.floor)]
        if table:
            parts += [own.predict(table) for own in (self.linear, self.forest) if own]
        return mix(parts[self.moves], parts, self.weights)


def _fit_residual(
    features: Features, y: np.ndarray, judged: Judged
) -> tuple[IISLLDRegressor, LabelDistributions]:
    """The model of the standardised residual, and its leave-one-out distributions."""
    model = IISLLDRegressor(smoothness=SMOOTHNESS, tol=TOL)
    residuals = (y - features.shift) / features.scale
    fitted = model._fit(
        features.of_residual, residuals, None, judged.observations, calibrate=False
    )
    some = judged.weighing_rows
    return model, _placed(fitted.held_out(some), features.take(some), _floor(y))


def _floor(y: np.ndarray) -> float | None:
    return 0.0 if y.min() >= 0 else None


def _placed(
    residuals: LabelDistributions, features: Features, floor: float | None
) -> LabelDistributions:
    return replace(residuals, shift=features.shift, scale=features.scale, floor=floor)
