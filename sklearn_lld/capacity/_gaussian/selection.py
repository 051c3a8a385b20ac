"""Choose a matcher's shrinkage and calibrate it, on identities held out of its fit."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from sklearn_lld._utils.threads import one_blas_thread
from sklearn_lld.capacity._gaussian.calibration import (
    calibrate,
    fit_calibration,
    log_loss,
)
from sklearn_lld.capacity._gaussian.matcher import LikelihoodRatio
from sklearn_lld.capacity._gaussian.model import IdentityRows, Model, fit_model
from sklearn_lld.capacity._gaussian.scatter import Scatter, sum_of_squares

# Multiples of its diagonal added to the within covariance. The loss is flat enough in
# between that finer steps gain nothing.
SHRINKAGES = (0.0, 0.1, 1.0)
# A smaller gain in Cllr is no reason to leave the model that the bound describes.
MIN_GAIN = 1e-3
# The diagonal matcher's Cllr counts this many times, so it wins only by a wide margin.
# It ignores useless columns, which would hide them from a search over the dimension.
DIAG_HANDICAP = 1.25
# Ten folds calibrate no better, at twice the cost.
N_FOLDS = 5
# Identities held out in all: enough to set the three parameters of the map where one
# pair in a hundred is confused.
MAX_HELD_OUT = 1000
# Pairs of two identities in all folds: one for each such pair, within these limits.
MIN_NON_MATED, MAX_NON_MATED = 2**14, 2**16
# Rows held out for each identity, or more until there are this many in all.
ROWS_EACH, ROWS_IN_ALL = 8, 2000
# A fold's noise variance is at least this share of the whole fit's, and so never zero.
MIN_NOISE = 1e-3


class Covariances(NamedTuple):
    """A centre, the noise, and the covariance of centres: (d, d), or diagonals."""

    center: np.ndarray
    within: np.ndarray
    between: np.ndarray


class HeldOut(NamedTuple):
    """Rows of some identities, grouped by identity."""

    identities: np.ndarray
    rows: np.ndarray
    ids: np.ndarray  # The identity of each row.
    mated: np.ndarray  # Indices into `rows` of those whose next row is a mate.


@one_blas_thread()
def select_matcher(
    sample: IdentityRows, model: Model, covariance_type: str
) -> LikelihoodRatio:
    """The calibrated matcher for `sample`, to which `model` was fitted."""
    average = np.diag(model.within).copy()
    plain = LikelihoodRatio(model.scatter.center, model.axes, model.signal, average)
    # Every fold needs a mated and a non-mated pair.
    if np.count_nonzero(model.scatter.counts > 1) < 2 * N_FOLDS:
        return plain
    # The matcher takes the size of the noise from the rows. Stated variances only say
    # which rows are noisier than others.
    if sample.variances is not None:
        model = fit_model(sample._replace(variances=None), covariance_type)
    if np.isinf(model.volume.log10):
        return plain

    candidates = Candidates(model, covariance_type)
    folds = list(_make_folds(sample, model))
    blind = informed = _hold_out(candidates, folds, sample.X, None, average)
    if sample.variances is not None:
        informed = _hold_out(candidates, folds, sample.X, sample.variances, average)
    kind = _choose(informed)
    misleading = informed[kind].cllr > blind[_choose(blind)].cllr + MIN_GAIN
    if misleading:
        kind = _choose(blind)
    matcher = LikelihoodRatio(model.scatter.center, model.axes, model.signal)
    if kind != 0:
        matcher = candidates.build(kind, *candidates.covariances())
    return matcher._replace(
        variances=None if misleading else average,
        calibrations=(blind[kind].parameters, informed[kind].parameters),
    )


class Candidates:
    """Matchers that shrink a model's covariances, with or without a fold's rows."""

    def __init__(self, model: Model, covariance_type: str) -> None:
        self.columns, self.kept = model.scatter, model.axes.any(axis=1)
        self.kinds: tuple[float | str, ...] = (*SHRINKAGES, "diag")
        self.axes, spread = model.axes, model.spread
        if covariance_type != "full":  # The columns' variances are all that it needs.
            self.kinds, self.axes, spread = (
                (covariance_type,),
                self.axes[:, :0],
                spread[:0],
            )
        self.whitened = model.scatter._replace(
            center=0 * spread, between=np.diag(spread), within=np.eye(len(spread))
        )
        # The target of shrinkage, on the model's axes. It ignores the columns' units.
        self.diagonal = (self.axes.T * self.columns.within) @ self.axes

    def covariances(self) -> tuple[Covariances, Covariances]:
        """Those of the columns, and those on the model's axes."""
        return _all_covariances(self.columns), _all_covariances(self.whitened)

    def covariances_without(
        self, fold: HeldOut, X: np.ndarray
    ) -> tuple[Covariances, Covariances]:
        """The same without a fold, whose rows are X."""
        means = self.columns.means[fold.identities] - self.columns.center
        residuals = X - self.columns.means[fold.ids]
        return (
            _covariances_without(self.columns, fold, means, residuals),
            _covariances_without(
                self.whitened, fold, means @ self.axes, residuals @ self.axes
            ),
        )

    def build(
        self, kind: float | str, columns: Covariances, whitened: Covariances
    ) -> LikelihoodRatio:
        """Shrink by a multiple of the diagonal, or to "diag" or "spherical" form."""
        if isinstance(kind, str):
            kept = self.kept & (columns.within > 0)
            within, between = columns.within[kept], columns.between[kept]
            if kind == "spherical":
                within, between = within.mean(), between.mean()
            axes, signal = np.zeros((2, len(kept)))
            axes[kept], signal[kept] = within**-0.5, between / within
        else:
            within = whitened.within + kind * self.diagonal
            signal, turn = eigh(whitened.between, within, check_finite=False)
            axes = self.axes @ turn
        return LikelihoodRatio(columns.center, axes, signal.clip(min=0))


class HeldOutLoss(NamedTuple):
    """How a candidate did on the held-out pairs."""

    parameters: np.ndarray | None
    cllr: float
    mated: np.ndarray  # the loss of each mated pair


def _hold_out(
    candidates: Candidates,
    folds: list[HeldOut],
    X: np.ndarray,
    variances: np.ndarray | None,
    average: np.ndarray,
) -> dict[float | str, HeldOutLoss]:
    """Try each candidate on the pairs of each fold, fitted without that fold.

    `variances`, (n, d), are those stated for X, or None to ignore them; `average`,
    (d,), is their mean.
    """
    least, most = (int(np.sqrt(n / len(folds))) for n in (MIN_NON_MATED, MAX_NON_MATED))
    ratios = defaultdict(list)
    for fold in folds:
        rows, stated = X[fold.rows], None if variances is None else variances[fold.rows]
        covariances = candidates.covariances_without(fold, rows)
        # Some of the mated pairs are also crossed, to give the pairs of two identities.
        side = min(max(len(fold.identities), least), most, len(fold.mated))
        few = np.linspace(0, len(fold.mated) - 1, side).astype(int)
        owners = fold.ids[fold.mated[few]]
        differ = owners[:, None] != owners
        for kind in candidates.kinds:
            matcher = candidates.build(kind, *covariances)._replace(variances=average)
            held = matcher.project(rows, stated)
            first, second = held.take(fold.mated), held.take(fold.mated + 1)
            mated = matcher.log_ratios(first, second)
            crossed = matcher.log_ratios(first.take(few), second.take(few), True)
            ratios[kind].append((mated, crossed[differ]))
    return {kind: _calibrate(parts) for kind, parts in ratios.items()}


def _choose(losses: dict[float | str, HeldOutLoss]) -> float | str:
    """The first candidate, unless another is clearly better."""
    first = next(iter(losses))
    cost = {
        k: loss.cllr * (DIAG_HANDICAP if k == "diag" else 1)
        for k, loss in losses.items()
    }
    best = min(cost, key=cost.__getitem__)
    differences = losses[best].mated - losses[first].mated
    error = differences.std() / np.sqrt(len(differences))
    return best if cost[first] - cost[best] > max(error, MIN_GAIN) else first


def _calibrate(parts: list[tuple[np.ndarray, np.ndarray]]) -> HeldOutLoss:
    mated, non_mated = map(np.concatenate, zip(*parts, strict=True))
    parameters, cllr = fit_calibration(mated, non_mated)
    return HeldOutLoss(parameters, cllr, log_loss(calibrate(mated, parameters)))


def _all_covariances(scatter: Scatter) -> Covariances:
    between = scatter.between - scatter.noise_share * scatter.within
    return Covariances(scatter.center, scatter.within, between)


def _covariances_without(
    scatter: Scatter, fold: HeldOut, means: np.ndarray, residuals: np.ndarray
) -> Covariances:
    """Subtract a fold's centred means and its rows' residuals, in place of a refit."""
    diagonal = scatter.within.ndim == 1
    counts = np.delete(scatter.counts, fold.identities)
    shift = -means.sum(axis=0) / len(counts)
    moved = np.vstack([means, shift * np.sqrt(len(counts))])
    between = scatter.between * scatter.between_dof - sum_of_squares(moved, diagonal)
    weights, total = scatter.weights[fold.ids], scatter.within_weight
    removed = sum_of_squares(residuals * np.sqrt(weights[:, None]), diagonal)
    within = scatter.within * total - removed
    within /= total - weights @ (1 - 1 / scatter.counts[fold.ids])
    between = between / (len(counts) - 1) - np.mean(1 / counts) * within
    return Covariances(
        scatter.center + shift, within + MIN_NOISE * scatter.within, between
    )


def _make_folds(sample: IdentityRows, model: Model) -> Iterator[HeldOut]:
    """Draw random folds that depend on neither the names nor the order of the rows."""
    X, _, ids = sample
    scatter, rng = model.scatter, np.random.default_rng(0)
    sort_key = LikelihoodRatio(scatter.center, model.axes[:, :4], model.signal[:4])

    def shuffle(indices: np.ndarray, rows: np.ndarray) -> np.ndarray:
        Z = sort_key.project(rows).Z
        return rng.permutation(indices[np.argsort(np.vecdot(Z, Z))])

    order = shuffle(np.arange(len(scatter.counts)), scatter.means)
    order = order[scatter.counts[order] > 1]
    most = max(ROWS_EACH, ROWS_IN_ALL // len(order))
    groups = np.array_split(order, N_FOLDS)
    for group in groups[: -(-MAX_HELD_OUT // len(groups[0]))]:
        group = group[:MAX_HELD_OUT]
        place = np.full(len(scatter.counts), -1)
        place[group] = np.arange(len(group))
        rows = np.flatnonzero(place[ids] >= 0)
        rows = shuffle(rows, X[rows])
        rows = rows[np.argsort(place[ids[rows]], kind="stable")]
        places = place[ids[rows]]
        rows = rows[np.arange(len(rows)) - np.searchsorted(places, places) < most]
        yield HeldOut(group, rows, ids[rows], np.flatnonzero(np.diff(ids[rows]) == 0))
