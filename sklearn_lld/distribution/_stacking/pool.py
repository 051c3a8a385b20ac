"""Pool several models of the distribution, by their CRPS on held-out rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sklearn_lld._labels.calibration import Calibration
from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._tables.encoding import Table
from sklearn_lld.distribution._regressor import IISLLDRegressor
from sklearn_lld.distribution._stacking.features import Features
from sklearn_lld.distribution._stacking.judged import Judged
from sklearn_lld.distribution._stacking.mixtures import best_weights, mass_in, mix
from sklearn_lld.distribution._stacking.rival import Rival, RivalTrainer
from sklearn_lld.distribution._stacking.scale import tame

# The features are estimates themselves, so a closer fit of them changes nothing.
TOL = 1e-4
# On a grid of about a hundred labels this doubles the penalty on the gentlest curve.
SMOOTHNESS = 1e5
# The rival is given up once it is this many standard errors behind.
HOPELESS = 1.5
# Moving cells blur the values that many rows share, so they must gain this much.
MOVING_GAIN = 0.01


@dataclass(frozen=True)
class Pool:
    """What is mixed with the final estimator's distributions.

    Attributes
    ----------
    residual : IISLLDRegressor
        The model of `(y - shift) / scale`.
    rival : Rival or None
    weights : ndarray of shape (2,) or (3,)
        Of the final estimator, the residual's model, and any rival.
    moves : bool
        Whether the cells are the residual's, and so move with each row's prediction.
    floor : float or None
        The least value of the residual's distributions.
    """

    residual: IISLLDRegressor
    rival: Rival | None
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
        trainer: RivalTrainer | None,
    ) -> tuple[Self, Calibration]:
        """Weigh the parts; all arguments are of the held-out rows."""
        residual, of_residual = _fit_residual(features, y, judged)
        some = judged.weighing_rows
        parts, y, judged = [of_final, of_residual], y[some], judged.take(some)
        counts = judged.counts

        def pooled(frame: LabelDistributions) -> tuple[np.ndarray, LabelDistributions]:
            weights = best_weights(frame, parts, y, counts)
            return weights, mix(frame, parts, weights)

        may_move = np.ptp(
            of_final.cells, axis=1
        ).any()  # On a scale, labels stay labels.
        pools = [pooled(frame) for frame in parts[: 1 + may_move]]
        losses = [pool._crps(y) for _, pool in pools]
        moves = bool(counts @ losses[-1] < (1 - MOVING_GAIN) * counts @ losses[0])
        (weights, pool), rival = pools[moves], None
        if trainer and (of_rival := _race(trainer, pool, losses[moves], y, judged)):
            parts.append(of_rival)
            weights, pool = pooled(pool)
            rival = trainer.fit(np.arange(len(trainer.y))) if weights[-1] else None
        calibration = Calibration(None, of_final.max_coverage)
        learnt = cls(
            residual, rival, weights[: 2 + bool(rival)], moves, of_residual.floor
        )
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
        learnt = cls(model, None, np.array([0.0, 1.0]), True, _floor(y))
        return learnt, Calibration(model.interval_tails_, max_coverage)

    def predict(
        self, features: Features, of_final: LabelDistributions, table: Table | None
    ) -> LabelDistributions:
        of_residual = self.residual._distributions(features.of_residual)
        parts = [of_final, _placed(of_residual, features, self.floor)]
        if self.rival and table:
            parts.append(self.rival.predict(table))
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


def _race(
    trainer: RivalTrainer,
    pool: LabelDistributions,
    losses: np.ndarray,
    y: np.ndarray,
    judged: Judged,
) -> LabelDistributions | None:
    """The rival's held-out distributions in the pool's cells; None if it loses."""
    masses, excess = [], np.zeros(0)
    for part in trainer.held_out(judged.places, judged.fold):
        rows = slice(len(excess), len(excess) + len(part))
        excess = np.r_[excess, part._crps(y[rows]) - losses[rows]]
        counts = judged.counts[: len(excess)]
        mean = np.average(excess, weights=counts)
        if mean * counts.sum() > HOPELESS * np.sqrt(counts @ (excess - mean) ** 2):
            return None
        masses.append(mass_in(pool[rows], part))
    return replace(pool, mass=np.concatenate(masses))
