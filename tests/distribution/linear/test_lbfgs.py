import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import log_softmax
from sklearn import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from sklearn_lld import IISLLDRegressor, LabelDistributionTransformer
from sklearn_lld._labels.grid import Grid
from sklearn_lld._labels.targets import Targets
from sklearn_lld.datasets import make_ageing
from sklearn_lld.distribution._linear import design as _design
from sklearn_lld.distribution._linear import spectrum as _spectrum
from sklearn_lld.distribution._linear.lbfgs.history import History
from sklearn_lld.distribution._linear.objective import Objective
from sklearn_lld.distribution._linear.penalty import label_modes
from sklearn_lld.metrics import get_scorer, kl_divergence


def documented_objective(weights, X, P, alpha, smoothness):
    """Of the coefficients and, last, the intercepts for centred X."""
    weights = weights.reshape(P.shape[1], -1)
    logits = (X - X.mean(axis=0)) @ weights[:, :-1].T + weights[:, -1]
    loss = -np.sum(P * log_softmax(logits, axis=1)) / len(X)
    bends = np.diff(weights, 2, axis=0)
    size = np.sum(weights**2, axis=0) + smoothness * np.sum(bends**2, axis=0)
    size[-1] *= 1e-3 / X.var(axis=0).sum()
    return loss + alpha / 2 * size.sum()


@pytest.fixture(params=["stored", "streamed", "approximate"])
def route(request, monkeypatch):
    """Send small data down the routes that large data take."""
    if request.param != "stored":
        monkeypatch.setattr(_design, "MAX_STORED", 0)
        blocks = [slice(0, 7), slice(7, None)]
        monkeypatch.setattr(_design.Design, "blocks", lambda *_: blocks)
    if request.param == "approximate":
        monkeypatch.setattr(_spectrum, "MAX_EXACT", 0)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("shape", [(40, 12), (12, 30)])
def test_reaches_a_stationary_point_of_the_documented_objective(shape, container):
    rng = np.random.default_rng(0)
    X = 3 * rng.standard_normal(shape) + 2
    P = rng.dirichlet(np.ones(6), shape[0])
    model = IISLLDRegressor(alpha=0.02, smoothness=3, tol=1e-14).fit(container(X), P)
    weights = np.c_[model.coef_, model.intercept_ + model.coef_ @ X.mean(axis=0)]
    gradient = approx_fprime(weights.ravel(), documented_objective, 1e-8, X, P, 0.02, 3)
    assert np.abs(gradient).max() < 1e-6


@pytest.mark.usefixtures("route")
def test_equals_logistic_regression():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 5)) + 0.5
    y = np.digitize(X[:, 0] + rng.standard_normal(200), [-0.5, 0.5, 1.5])
    model = IISLLDRegressor(
        "single", alpha=0.01, smoothness=0, fit_intercept=False, tol=1e-14
    )
    peer = LogisticRegression(C=1 / (200 * 0.01), fit_intercept=False, tol=1e-10)
    assert_allclose(model.fit(X, y).coef_, peer.fit(X, y).coef_, atol=1e-5)


@pytest.mark.parametrize("n_people", [100, 3000])
def test_staged_single_precision_fits_reach_the_optimum(n_people):
    faces = make_ageing(n_people, 10, 70_000 // (10 * n_people) + 4, random_state=0)
    X, y = faces.data, faces.target
    P = LabelDistributionTransformer().fit_transform(y)

    def value(tol):
        model = IISLLDRegressor(alpha=1e-5, smoothness=1e4, tol=tol).fit(X, y)
        weights = np.c_[model.coef_, model.intercept_ + model.coef_ @ X.mean(axis=0)]
        return weights.ravel(), documented_objective(weights, X, P, 1e-5, 1e4)

    (_, default), (weights, best) = value(1e-5), value(1e-12)
    assert 0 < default - best < 1e-4
    for nudge in 1e-4 * np.random.default_rng(0).standard_normal((3, len(weights))):
        up, down = (
            documented_objective(weights + s * nudge, X, P, 1e-5, 1e4) for s in (1, -1)
        )
        assert min(up, down) > best


def test_tuned_fit_is_the_optimum_for_its_penalties(faces):
    X, y = faces.data, faces.target
    tuned = IISLLDRegressor(smoothness=1e5).fit(X, y)
    fixed = IISLLDRegressor(alpha=tuned.alpha_, smoothness=tuned.smoothness_, tol=1e-12)
    assert_allclose(
        tuned.predict_distribution(X),
        fixed.fit(X, y).predict_distribution(X),
        atol=5e-3,
    )


@pytest.mark.parametrize("sigma", [0, 1, 4])
def test_rough_modes_are_left_out_only_where_they_add_little(faces, sigma):
    X, y = faces.data, faces.target
    P = LabelDistributionTransformer(sigma=sigma).fit_transform(y)
    tuned = IISLLDRegressor(sigma=sigma).fit(X, y)
    penalties = {"alpha": tuned.alpha_, "smoothness": tuned.smoothness_}
    exact = IISLLDRegressor(sigma=sigma, tol=1e-12, **penalties).fit(X, y)
    p, q = exact.predict_distribution(X), tuned.predict_distribution(X)
    assert kl_divergence(p, q) < 0.02 * kl_divergence(P, p)


@pytest.mark.parametrize("params", [{"alpha": 1e-3}, {"smoothness": 10.0}])
def test_one_penalty_stays_while_the_other_is_tuned(faces, params):
    model = IISLLDRegressor(**params).fit(faces.data, faces.target)
    ((name, value),) = params.items()
    assert getattr(model, f"{name}_") == value
    assert model.score(faces.data, faces.target) > 0.5


@pytest.mark.usefixtures("route")
def test_self_tuning_predicts_well_on_every_route():
    faces = make_ageing(n_people=80, random_state=1)
    X, y = faces.data.astype(np.float32), faces.target
    predicted = IISLLDRegressor().fit(X[:600], y[:600]).predict(X[600:])
    guessing = np.abs(y[600:] - np.median(y)).mean()
    assert np.abs(predicted - y[600:]).mean() < 0.5 * guessing


@pytest.mark.usefixtures("route")
def test_gradient_and_moments_match_their_definitions():
    rng = np.random.default_rng(0)
    X, P = rng.standard_normal((20, 3)), rng.dirichlet(np.ones(5), 20)
    targets = Targets(
        P, Grid.of(np.arange(5.0)), None, rng.integers(1, 4, 20).astype(float)
    )
    design, modes = (
        _design.Design(X, _spectrum.principal_axes(X, targets.weights, True), True),
        label_modes(np.zeros(5)),
    )
    objective = Objective(design, targets, modes).in_double_precision()
    theta = 0.05 * rng.standard_normal(objective.shape)
    point = objective(theta, with_moments=True)

    numeric = approx_fprime(theta.ravel(), lambda t: objective(t.reshape(4, -1)).loss)
    assert_allclose(point.gradient.ravel(), numeric, atol=1e-5)
    coef, intercept = design.to_features(modes.vectors @ theta)
    p = np.exp(log_softmax(X @ coef.T + intercept, axis=1))
    assert point.loss == pytest.approx(targets.weights @ np.sum(P * np.log(P / p), 1))
    direction, offset = design.to_features(point.moments.trend[None])
    t = X @ direction[0] + offset
    covariances = np.array([np.diag(row) - np.outer(row, row) for row in p])
    for power, moment in enumerate([point.moments.model, *point.moments.along_trend]):
        mean = np.tensordot(targets.weights * t**power, covariances, 1)
        assert_allclose(moment, modes.vectors.T @ mean @ modes.vectors, atol=1e-10)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(60, 6), (30, 40)])
def test_units_act_as_a_scaled_copy_does(shape, container):
    rng = np.random.default_rng(0)
    X, units = rng.standard_normal(shape) + 1, 10 ** rng.uniform(-4, 4, shape[1])
    weights, values = np.full(len(X), 1 / len(X)), rng.standard_normal((2, len(X)))

    def step(X, units):
        spectrum = _spectrum.principal_axes(container(X), weights, True, units)
        design = _design.Design(container(X), spectrum, True).in_double_precision()
        return design.to_features(design.project(values.__getitem__, [slice(None)]))

    (coef, intercept), expected = step(X * units, units), step(X, None)
    assert_allclose(coef * units, expected[0], atol=1e-7)
    assert_allclose(intercept, expected[1], atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_one_odd_column_does_not_decide_the_units_of_all(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((450, 200)) / np.arange(1, 201) ** 0.7
    y = X @ rng.standard_normal(200) + 0.3 * rng.standard_normal(450)

    def error(X):
        model = IISLLDRegressor().fit(X[:150], y[:150])
        return np.abs(model.predict(X[150:]) - y[150:]).mean()

    shares, noise = rng.dirichlet(np.ones(7), 450), rng.standard_normal(450)
    plain, one = error(X), shares.sum(axis=1)
    for column in [one, 1e30 * one, one - 1, 1e-9 * noise, 1e12 * noise]:
        assert error(np.c_[X, column]) == pytest.approx(plain, rel=0.1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_column_that_is_constant_up_to_rounding_is_not_standardised(dtype):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 5))
    y, X = X.sum(axis=1) + rng.standard_normal(200), X * np.logspace(-2, 2, 5)
    one = rng.dirichlet(np.ones(7), 200).astype(dtype).sum(axis=1)
    model = IISLLDRegressor().fit(np.c_[X, one].astype(dtype), y)
    assert np.ptp(one) > 0
    assert_allclose(model.feature_scale_[:5], X.std(axis=0), rtol=1e-5)
    rounded = (model.predict(np.c_[X, np.full(200, value)]) for value in (1, 1.001))
    assert_allclose(*rounded, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_labels_keep_their_frequencies_when_the_features_are_noise(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((2000, 13))
    y = rng.lognormal(size=2000) * (rng.random(2000) < 0.09)
    mean = IISLLDRegressor("single").fit(X, y).predict_distribution(X).mean(axis=0)
    assert mean[0] == pytest.approx(np.mean(y == 0), abs=1e-4)


@pytest.mark.parametrize("noise", [0, 3])
def test_approximate_axes_tune_as_exact_ones_do_on_text(noise, monkeypatch):
    rng = np.random.default_rng(0)
    words = rng.zipf(1.2, 900 * 20) % 5000
    X = sparse.csr_array((np.ones(len(words)), (np.arange(900).repeat(20), words)))
    y = np.round(X @ rng.standard_normal(X.shape[1]) + noise * rng.standard_normal(900))

    def fit():
        return IISLLDRegressor().fit(X[:400], y[:400])

    exact = fit()
    monkeypatch.setattr(_spectrum, "MAX_EXACT", 0)
    approximate, score = fit(), get_scorer("neg_crps")
    expected = score(exact, X[400:], y[400:])
    assert score(approximate, X[400:], y[400:]) == pytest.approx(expected, rel=0.015)
    low, high = approximate.predict_interval(X[400:]).T
    assert np.mean((low <= y[400:]) & (y[400:] <= high)) == pytest.approx(0.9, abs=0.05)


def test_history_is_bfgs_on_the_latest_steps_after_a_change_of_penalty():
    rng = np.random.default_rng(0)
    root = rng.standard_normal((12, 12))
    hessian, steps = root @ root.T, rng.standard_normal((13, 12))
    history = History((3, 4), np.float64)
    history.set_penalty(np.array([5.0, 1, 2]))
    for step in steps:
        history.add(step.reshape(3, 4), (hessian @ step).reshape(3, 4))
    history.set_penalty(np.array([1.0, 2, 3]))

    changes = steps @ (hessian + np.diag(np.repeat([1, 2, 3], 4)))
    inverse = np.eye(12) * (steps[-1] @ changes[-1]) / (changes[-1] @ changes[-1])
    for s, y in zip(steps[-10:], changes[-10:], strict=True):
        left = np.eye(12) - np.outer(s, y) / (s @ y)
        inverse = left @ inverse @ left.T + np.outer(s, s) / (s @ y)
    gradient = rng.standard_normal((3, 4))
    assert_allclose(history.solve(gradient).ravel(), inverse @ gradient.ravel())


def test_quantile_axis_of_even_labels_is_the_label_axis():
    assert_allclose(
        label_modes(np.zeros(9), np.full(9, 1 / 9)).roughness,
        label_modes(np.zeros(9)).roughness,
    )


def test_warm_start_resumes_at_the_optimum(faces):
    model = IISLLDRegressor(warm_start=True).fit(faces.data, faces.target)
    cold = model.n_iter_
    assert model.fit(faces.data, faces.target).n_iter_ < cold / 3
    assert model.fit(faces.data[:, :3], faces.target).coef_.shape[1] == 3


def test_running_out_of_steps_warns(faces):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        IISLLDRegressor(max_iter=3).fit(faces.data, faces.target)


def test_smoothing_follows_whether_columns_are_ordered(faces):
    P = LabelDistributionTransformer("single").fit_transform(faces.target // 3)
    shuffled = np.random.default_rng(0).permutation(P, axis=1)
    assert IISLLDRegressor().fit(faces.data, P).smoothness_ > 100
    assert IISLLDRegressor().fit(faces.data, shuffled).smoothness_ < 1


def peak_bytes_of_fit(X, y):
    tracemalloc.start()
    try:
        IISLLDRegressor().fit(X, y)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_long_memmap_is_not_copied(tmp_path):
    rng = np.random.default_rng(0)
    units = np.r_[1, np.geomspace(1, 1e6, 127)].astype(np.float32)
    np.save(tmp_path / "X.npy", rng.standard_normal((150_000, 128), np.float32) * units)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    y = np.clip(np.round(35 + 8 * X[:, 0] + 8 * rng.standard_normal(len(X))), 0, 69)
    assert peak_bytes_of_fit(X, y) < X.nbytes / 2


@pytest.mark.parametrize("shape", [(100, 20_000), (4000, 30_000)])
def test_wide_data_need_no_square_matrix(shape):
    rng = np.random.default_rng(0)
    X = sparse.random_array(shape, density=1e-3, format="csr", rng=rng)
    y = rng.integers(0, 5, shape[0])
    assert peak_bytes_of_fit(X, y) < 8 * shape[1] ** 2 / 20


@pytest.mark.parametrize("factor", [-1, 1e3])
def test_a_start_worse_than_zero_is_abandoned(faces, factor):
    X, y = faces.data, faces.target
    model = IISLLDRegressor(warm_start=True).fit(X, y)
    expected = model.predict_distribution(X)
    model.coef_, model.intercept_ = factor * model.coef_, factor * model.intercept_
    assert_allclose(model.fit(X, y).predict_distribution(X), expected, atol=0.01)


@pytest.mark.parametrize(
    "before", [{"alpha": 1e3}, {"alpha": 0}, {"smoothness": 1e16}, {"solver": "iis"}]
)
def test_tuning_recovers_from_any_earlier_fit(faces, before):
    X, y = faces.data, faces.target
    model = IISLLDRegressor(tol=1e-2, **before).fit(X, y)
    model.set_params(**IISLLDRegressor(warm_start=True).get_params()).fit(X, y)
    cold = IISLLDRegressor().fit(X, y)
    assert_allclose(
        model.predict_distribution(X), cold.predict_distribution(X), atol=0.01
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_short_warm_fits_add_up_to_the_optimum(faces):
    X, y = faces.data, faces.target
    model = IISLLDRegressor(alpha=1e-4, smoothness=1)
    expected = model.fit(X, y).predict_distribution(X)
    model = clone(model).set_params(warm_start=True, max_iter=5)
    for _ in range(30):
        model.fit(X, y)
    assert np.abs(model.predict_distribution(X) - expected).sum(axis=1).mean() < 0.01
