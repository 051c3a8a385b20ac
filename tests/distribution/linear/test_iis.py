import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import softmax

from sklearn_lld import IISLLDRegressor, LabelDistributionTransformer


def step_by_root_finder(X, P, theta):
    p, g = softmax(X @ theta.T, axis=1), np.abs(X).sum(axis=1)

    def equation(delta, y, x):
        return P[:, y] @ x - p[:, y] @ (x * np.exp(delta * np.sign(x) * g))

    limit = 90 / g.max()
    return np.array(
        [
            [brentq(equation, -limit, limit, (y, x), xtol=1e-14) for x in X.T]
            for y in range(P.shape[1])
        ]
    )


def make_features(kind, rng):
    X = rng.standard_normal((60, 4))
    return {
        "mixed": X,
        "positive": np.abs(X),
        "heavy": rng.standard_t(2, X.shape),
        "mostly zero": X * (rng.random(X.shape) < 0.3),
    }[kind]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("steps_before", [0, 1, 30])
@pytest.mark.parametrize("kind", ["mixed", "positive", "heavy", "mostly zero"])
def test_a_step_solves_the_equation_of_the_paper(kind, steps_before, container):
    rng = np.random.default_rng(0)
    X = make_features(kind, rng)
    y = np.clip(np.round(3 + 2 * X[:, 0] + rng.standard_normal(60)), 0, 7)
    P = LabelDistributionTransformer(sigma=1, labels=np.unique(y)).fit_transform(y)

    def after(steps):
        model = IISLLDRegressor(
            sigma=1, labels=np.unique(y), solver="iis", max_iter=steps
        )
        model.fit(container(X), y)
        return np.c_[model.coef_, model.intercept_]

    theta = after(steps_before) if steps_before else np.zeros((P.shape[1], 5))
    expected = step_by_root_finder(np.c_[X, np.ones(60)], P, theta)
    assert_allclose(after(steps_before + 1) - theta, expected, atol=1e-8, rtol=0)


@pytest.mark.parametrize("kind", ["mixed", "positive", "heavy", "mostly zero"])
def test_likelihood_never_falls_even_where_there_is_no_root(kind):
    rng = np.random.default_rng(1)
    X, y = make_features(kind, rng), rng.choice([0, 1, 5], 60)
    X[:, 3] = 0
    model = IISLLDRegressor(
        "single", labels=range(6), solver="iis", max_iter=1, warm_start=True
    )
    likelihoods = [
        np.log(model.fit(X, y).predict_distribution(X)[np.arange(60), y]).mean()
        for _ in range(25)
    ]
    assert np.all(np.diff([-np.log(6), *likelihoods]) > 0)
    assert np.all(model.coef_[:, 3] == 0)


def test_weights_are_repeats(faces):
    X, y = faces.data, faces.target
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    model = IISLLDRegressor(solver="iis", max_iter=5)
    weighted = model.fit(X, y, weights).coef_
    repeated = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).coef_
    assert_allclose(weighted, repeated, atol=1e-8)


def test_takes_100_steps_in_silence(faces):
    assert IISLLDRegressor(solver="iis").fit(faces.data, faces.target).n_iter_ == 100


@pytest.mark.parametrize("name", ["alpha", "smoothness"])
def test_a_penalty_is_refused(faces, name):
    with pytest.raises(ValueError, match="no penalty"):
        IISLLDRegressor(solver="iis", **{name: 1.0}).fit(faces.data, faces.target)
