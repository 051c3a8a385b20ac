"""The capacity estimator."""

from collections.abc import Callable
from copy import copy
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted

from sklearn_lld._identities.audit import check_identities
from sklearn_lld._identities.copies import independent_rows
from sklearn_lld._identities.means import identity_means
from sklearn_lld._identities.roles import Roles, read_roles
from sklearn_lld._utils.saving import SavedModelMixin
from sklearn_lld._utils.validation import (
    atomic_fit,
    check_features,
    check_numbers,
    check_option,
    check_real,
    check_weights,
    private_rng,
)
from sklearn_lld.capacity._gaussian.bound import log10_bound, warn_if_unsure
from sklearn_lld.capacity._gaussian.calibration import calibrate
from sklearn_lld.capacity._gaussian.jackknife import jackknife_margin, leave_groups_out
from sklearn_lld.capacity._gaussian.matcher import (
    Gallery,
    LikelihoodRatio,
    Projected,
    most_likely,
)
from sklearn_lld.capacity._gaussian.model import (
    COVARIANCE_TYPES,
    IdentityRows,
    fit_model,
)
from sklearn_lld.capacity._gaussian.scoring import cllr
from sklearn_lld.capacity._gaussian.selection import select_matcher


class GaussianCapacityEstimator(SavedModelMixin, BaseEstimator):
    """Upper bound on the number of identities that an embedding can tell apart.

    Models the identities' centres as Gaussian with covariance Σ_y and each
    identity's rows as Gaussian about its centre with covariance Σ_z, then counts how
    many identity ellipsoids fit in the population's, after Gong, Boddeti and Jain,
    "On the Capacity of Face Representation"::

        capacity <= sqrt(|Σ_y + Σ_z| / |Σ_z|) * (r_y / r_z) ** rank

    The bound is loose and grows with the dimension. For the accuracy to expect from
    a gallery of a given size, see :func:`~sklearn_lld.capacity.identification_curve`.

    The estimator also matches embeddings. For that it may shrink Σ_z, and it calibrates
    its log ratios; both are decided on identities held out of the covariances. That
    takes ten identities of two rows. It sees about a thousand at most, so log ratios
    beyond about ±7 rank pairs but are not checked as odds.

    Parameters
    ----------
    far : float, default=0.01
        The paper's false accept rate: the mass of an identity outside its own
        ellipsoid, which sets r_z. It is no matcher's measured rate. In (0, 1).
    population_fraction : float, default=0.99
        The mass of the population inside its ellipsoid, which sets r_y. In (0, 1).
    covariance_type : {"full", "diag", "spherical"}, default="full"
        Form of both covariances. Only "full" is right for correlated features, and
        unchanged by linear maps. Every form is stored as two dense matrices.
    min_samples_per_identity : int, default=2
        Identities with fewer distinct rows take no part in the covariances. They are
        still enrolled for `predict`.
    check_rows : bool, default=True
        Whether `fit` raises on gross faults in the rows and warns of likely ones. See
        :func:`~sklearn_lld.capacity.audit_identities`.
    n_resamples : int, default=0
        Number of refits, each without one random group of identities, behind
        :meth:`log10_capacity_interval`. 0 means no interval; 20 is enough for one.
    random_state : int, RandomState instance or None, default=None
        Seed of those groups. Nothing else is random.
    verbose : bool, default=False
        Whether to show a progress bar for the refits.

    Attributes
    ----------
    log10_capacity_ : float
        Base-10 logarithm of the bound at `far`; at least 0.
    capacity_ : float
        The bound itself; infinite above 1e308.
    log10_volume_ratio_ : float
        Base-10 logarithm of ``sqrt(|Σ_y + Σ_z| / |Σ_z|)``. It is corrected for the
        bias of sample determinants, so it differs from what the two matrices give.
    log10_volume_ratio_range_ : ndarray of shape (2,)
        Lowest and highest value that so many identities allow, sampling error aside.
        The two are equal unless `fit` warned of too few identities.
    log10_volume_ratio_resamples_ : ndarray of shape (n_groups,)
        The same from each refit. There is at most one group for each identity.
    rank_ : int
        Number of dimensions kept: constant, redundant and unused ones are dropped.
    within_covariance_ : ndarray of shape (n_features, n_features)
        Σ_z, the spread of one identity.
    between_covariance_ : ndarray of shape (n_features, n_features)
        Σ_y, the covariance of the identity means less what their noise explains.
    location_ : ndarray of shape (n_features,)
        Centre of the population.
    scalings_ : ndarray of shape (n_features, rank)
        Axes along which Σ_z is the identity matrix and Σ_y is diagonal.
    signal_to_noise_ : ndarray of shape (rank,)
        That diagonal.
    identities_ : ndarray of shape (n_identities,)
        The enrolled identities, sorted.
    means_ : ndarray of shape (n_identities, n_features)
        Mean row of each.
    counts_ : ndarray of shape (n_identities,)
        Number of rows of each, without copies, and with one for each occasion.
    n_features_in_ : int
        Number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    Examples
    --------
    >>> from sklearn_lld import GaussianCapacityEstimator
    >>> from sklearn_lld.datasets import make_identities
    >>> people = make_identities(1000, 4, 8, noise=0.2, random_state=0)
    >>> model = GaussianCapacityEstimator().fit(people.data, people.target)
    >>> round(model.log10_capacity_, 1)
    5.6
    >>> model.log10_capacity([1e-3, 1e-6]).round(1)
    array([5.2, 4.3])
    >>> model.predict(people.centers[:3])
    array([0, 1, 2])
    """

    # With metadata routing, occasions can be meant for nothing else.
    __metadata_request__fit: ClassVar = {"occasions": True}
    __metadata_request__score: ClassVar = {"occasions": True}

    def __init__(
        self,
        far: float = 0.01,
        population_fraction: float = 0.99,
        covariance_type: str = "full",
        min_samples_per_identity: int = 2,
        *,
        check_rows: bool = True,
        n_resamples: int = 0,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.far = far
        self.population_fraction = population_fraction
        self.covariance_type = covariance_type
        self.min_samples_per_identity = min_samples_per_identity
        self.check_rows = check_rows
        self.n_resamples = n_resamples
        self.random_state = random_state
        self.verbose = verbose

    @atomic_fit
    def fit(
        self, X: ArrayLike, y: ArrayLike, *, occasions: ArrayLike | None = None
    ) -> Self:
        """Estimate both covariances and the bound, and enrol the identities.

        Copies of a row within an identity count once.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_features, 2)
            Embeddings, or their means and noise variances on the last axis, as
            :class:`~sklearn_lld.UncertaintyStudent` gives them. A row's variances count
            exactly if they are a multiple of the average row's, or the covariances are
            diagonal. They make matching many times slower.
        y : array-like of shape (n_samples,)
            The identity of each row: integers or strings.
        occasions : array-like of shape (n_samples,), default=None
            The video, visit or camera of each row. Rows of one identity and one
            occasion count as one observation: one of them stands for all.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_parameters()
        X, variances = self._read_rows(X, reset=True)
        roles = _read_roles(X, y, occasions)
        kept = independent_rows(X, roles)
        if self.check_rows:
            check_identities(X, roles, kept, variances)
        self.identities_ = roles.names
        enrolled = IdentityRows(X, variances, roles.ids).take(kept)
        self.counts_ = np.bincount(enrolled.ids)
        used = self.counts_ >= self.min_samples_per_identity
        if used.sum() < 2:
            raise ValueError(
                "Capacity needs at least 2 identities with min_samples_per_identity="
                f"{self.min_samples_per_identity} distinct rows or occasions each; y "
                f"has {used.sum()} (n_samples={len(X)})."
            )
        sample = enrolled.take(used[enrolled.ids])
        model = fit_model(sample, self.covariance_type)

        self.means_ = model.scatter.means
        if not used.all():
            self.means_ = identity_means(enrolled.X, enrolled.ids)
        self.location_ = model.scatter.center
        self.within_covariance_ = model.within
        self.between_covariance_ = model.between
        self.scalings_ = model.axes
        self.signal_to_noise_ = model.signal
        self.rank_ = len(model.signal)
        self.log10_volume_ratio_ = model.volume.log10
        self.log10_volume_ratio_range_ = model.volume.range
        self.log10_volume_ratio_resamples_ = np.empty(0)
        if self.n_resamples:
            self.log10_volume_ratio_resamples_ = leave_groups_out(
                sample,
                model,
                self.covariance_type,
                self.n_resamples,
                private_rng(self.random_state),
                self.verbose,
            )
        self.log10_capacity_ = float(self.log10_capacity())
        with np.errstate(over="ignore"):
            self.capacity_ = float(np.power(10.0, self.log10_capacity_))

        matcher = select_matcher(sample, model, self.covariance_type)
        self._matcher = matcher._asdict()
        self._gallery = matcher.enrol(self.means_, *enrolled)._asdict()
        warn_if_unsure(model.volume, self.rank_, used.sum())
        return self

    def log10_capacity(self, far: ArrayLike | None = None) -> np.ndarray:
        """Give the base-10 logarithm of the bound at other rates, without a refit.

        Parameters
        ----------
        far : float or array-like, default=None
            Rates in (0, 1). None means the estimator's own.

        Returns
        -------
        log10_capacity : float or ndarray of the shape of `far`
            The bound at each rate.
        """
        check_is_fitted(self)
        return self._bound(self.log10_volume_ratio_, far)

    def log10_capacity_interval(
        self, far: ArrayLike | None = None, coverage: float = 0.9
    ) -> np.ndarray:
        """Give a jackknife interval for the bound; needs ``n_resamples >= 2``.

        It covers sampling error, not the looseness of the bound.

        Parameters
        ----------
        far : float or array-like, default=None
            Rates in (0, 1). None means the estimator's own.
        coverage : float, default=0.9
            Probability that the interval holds the population's bound.

        Returns
        -------
        interval : ndarray of shape far.shape + (2,)
            Lower and upper end, in log10.
        """
        check_is_fitted(self)
        coverage = check_real(coverage, "coverage", 0, 1, closed="neither")
        resamples = self.log10_volume_ratio_resamples_
        if not len(resamples):
            raise ValueError("For an interval, set n_resamples (to 20, say) and refit.")
        margin = jackknife_margin(resamples, coverage)
        ends = np.array([-margin, margin])
        if np.isfinite(margin):
            ends += self.log10_volume_ratio_range_
        return np.stack([self._bound(end, far) for end in ends], axis=-1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Give the most likely enrolled identity of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_features, 2)
            Embeddings, or their means and noise variances.

        Returns
        -------
        identities : ndarray of shape (n_samples,)
            Entries of `identities_`.
        """
        best = most_likely(self._project(X), Gallery(**self._gallery))
        return self.identities_[best]

    def score_pairs(self, A: ArrayLike, B: ArrayLike) -> np.ndarray:
        """Give the evidence that ``A[i]`` and ``B[i]`` show one identity.

        Parameters
        ----------
        A, B : array-like of shape (n_pairs, n_features) or (n_pairs, n_features, 2)
            Embeddings, of identities that need not be enrolled.

        Returns
        -------
        log_ratios : ndarray of shape (n_pairs,)
            Calibrated natural log of the likelihood ratio, same against different.
        """
        first, second = self._project(A), self._project(B)
        check_consistent_length(first.Z, second.Z)
        return LikelihoodRatio(**self._matcher).log_ratios(first, second)

    def score_matrix(self, A: ArrayLike, B: ArrayLike) -> np.ndarray:
        """Give :meth:`score_pairs` for every row of A with every row of B.

        Parameters
        ----------
        A : array-like of shape (n_a, n_features) or (n_a, n_features, 2)
            Embeddings.
        B : array-like of shape (n_b, n_features) or (n_b, n_features, 2)
            Embeddings.

        Returns
        -------
        log_ratios : ndarray of shape (n_a, n_b)
            Calibrated natural log of the likelihood ratio, same against different.
        """
        first, second = self._project(A), self._project(B)
        return LikelihoodRatio(**self._matcher).log_ratios(first, second, crossed=True)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        occasions: ArrayLike | None = None,
    ) -> float:
        """Give 1 - Cllr, a measure of verification on identities that may be new.

        Cllr is the log-loss of :meth:`score_pairs` in bits, averaged over pairs of
        one identity and over pairs of two, with equal weight on both kinds. Pairs are
        sampled in large data, and copies of a row count once. A single identity is
        paired with a fixed sample of the fitted population. If no identity has two
        rows, only the second kind counts.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_features, 2)
            Embeddings.
        y : array-like of shape (n_samples,)
            The identity of each row.
        sample_weight : array-like of shape (n_samples,), default=None
            A pair weighs the product of its rows' weights.
        occasions : array-like of shape (n_samples,), default=None
            As in `fit`.

        Returns
        -------
        score : float
            1 is perfect, 0 is no information, and below 0 is misleading.
        """
        check_is_fitted(self)
        X, variances = self._read_rows(X, reset=False)
        roles = _read_roles(X, y, occasions)
        weights = check_weights(sample_weight, len(X))
        kept = independent_rows(X, roles, among=weights > 0)
        X, variances, ids = IdentityRows(X, variances, roles.ids).take(kept)
        weights = weights[kept] / weights.max()
        matcher = LikelihoodRatio(**self._matcher)
        return 1 - cllr(matcher, matcher.project(X, variances), ids, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.three_d_array = True
        return tags

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        if version == 1 and "means_" in state:  # It matched with the bound's model.
            matcher = LikelihoodRatio(
                state["location_"], state["scalings_"], state["signal_to_noise_"]
            )
            gallery = matcher.enrol_means(state["means_"], state["counts_"])
            state.update(_matcher=matcher._asdict(), _gallery=gallery._asdict())
        if version == 2:
            state["check_rows"] = True

    def _check_parameters(self) -> None:
        check_real(self.far, "far", 0, 1, closed="neither")
        check_real(self.population_fraction, "population_fraction", 0, 1, "neither")
        check_option(self.covariance_type, "covariance_type", COVARIANCE_TYPES)
        least = self.min_samples_per_identity
        check_scalar(least, "min_samples_per_identity", Integral, min_val=1)
        check_scalar(self.n_resamples, "n_resamples", Integral, min_val=0)
        if self.n_resamples == 1:
            raise ValueError("n_resamples must be 0, or at least 2.")

    def _read_rows(self, X: Any, reset: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """Validate X, and split it into rows and their variances if it has any."""
        X = check_features(
            self, X, reset=reset, dtype=[np.float64, np.float32], allow_nd=True
        )
        if X.ndim == 2:
            return X, None
        if X.shape[2:] != (2,) or not X.shape[1]:
            raise ValueError(
                "X must have shape (n_samples, n_features), or (n_samples, n_features, "
                f"2) for means and variances; got {X.shape}."
            )
        if X[..., 1].min() < 0:
            raise ValueError("X[..., 1] holds a negative variance.")
        return X[..., 0], X[..., 1]

    def _project(self, X: ArrayLike) -> Projected:
        check_is_fitted(self)
        return LikelihoodRatio(**self._matcher).project(
            *self._read_rows(X, reset=False)
        )

    def _bound(self, log10_volume_ratio: float, far: ArrayLike | None) -> np.ndarray:
        self._check_parameters()  # They may have been set since the fit.
        rates = np.asarray(self.far if far is None else far)
        flat = check_numbers(rates.reshape(-1, 1), dtype=np.float64, input_name="far")
        if flat.min() <= 0 or flat.max() >= 1:
            raise ValueError(f"far must lie strictly between 0 and 1, got {far!r}.")
        return log10_bound(
            log10_volume_ratio,
            self.rank_,
            flat.reshape(rates.shape),
            self.population_fraction,
        )


def split_calibration(
    model: GaussianCapacityEstimator, has_variances: bool
) -> tuple[GaussianCapacityEstimator, Callable[[np.ndarray], np.ndarray]]:
    """A copy of a fitted model that gives raw log ratios, and their calibration."""
    matcher, raw = LikelihoodRatio(**model._matcher), copy(model)
    raw._matcher = matcher._replace(calibrations=(None, None))._asdict()
    parameters = matcher.calibrations[has_variances and matcher.variances is not None]
    return raw, lambda ratios: calibrate(ratios, parameters)


def _read_roles(X: np.ndarray, y: Any, occasions: Any) -> Roles:
    if y is None:
        raise ValueError(
            "GaussianCapacityEstimator requires y to be passed, but the target y is "
            "None. Pass the identity of each row."
        )
    roles = read_roles(y, occasions=occasions)
    check_consistent_length(X, roles.ids)
    return roles
