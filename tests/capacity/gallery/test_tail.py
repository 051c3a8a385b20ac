"""The tail model against a known law and a numerical gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from sklearn_lld.capacity._gallery.lookalikes import look_alike_counts
from sklearn_lld.capacity._gallery.tail import ImpostorTail


def uniform_tail(n_trials):
    """Impostors uniform in a 6-d ball: the cube of the squared distance is uniform."""
    rng = np.random.default_rng(0)
    nearest = np.sort(rng.random((n_trials, 200)))[:, :11] ** (1 / 3)
    return ImpostorTail(np.full(n_trials, 0.05), nearest, 200, n_trials, rng)


def test_tail_model_recovers_a_power_law():
    tail = uniform_tail(20_000)
    chances = np.exp(tail.log_chances(tail.fit(np.ones(20_000)), np.log(1e-4) / 3))
    assert chances.mean() == pytest.approx(1e-4, rel=0.1)
    assert np.exp(-5000 * chances).mean() == pytest.approx((1 - 1e-4) ** 5000, abs=0.03)


def test_tail_gradient_is_that_of_its_loss():
    tail, weights = uniform_tail(100), np.full(100, 0.01)
    rng = np.random.default_rng(0)
    data = weights, weights @ tail.events
    point = rng.normal(0.5, 0.3, 4 + len(tail.knots))
    numerical = approx_fprime(point, lambda p: tail._loss(p, *data)[0])
    assert_allclose(tail._loss(point, *data)[1], numerical, atol=1e-4)


def test_a_newton_step_is_nearly_a_refit():
    tail, rng = uniform_tail(3000), np.random.default_rng(0)
    tail.prior *= 0  # Resamples draw a prior of their own.
    weights = np.r_[np.ones((1, 3000)), rng.exponential(size=(5, 3000))]
    weights /= weights.sum(axis=1, keepdims=True)
    mode = tail.fit(weights[0])
    moves = np.array([tail.fit(row) for row in weights])[:, 1:] - mode[1:]
    steps = tail.refit(mode, weights, rng)[:, 1:] - mode[1:]
    assert np.linalg.norm(steps - moves) < 0.25 * np.linalg.norm(moves)


@pytest.mark.parametrize("n_planted", [0, 8])
def test_look_alikes_are_counted_among_ordinary_impostors(n_planted):
    rng, found = np.random.default_rng(0), []
    for _ in range(30):
        # Ordinary nearest impostors follow a power law, and all mates are at -2.
        nearest = np.log(rng.random(200)) / 20
        edge = np.quantile(nearest, 0.1)
        nearest[:n_planted] = -2 + (edge + 2) * rng.random(n_planted) ** (1 / 3)
        data = nearest, np.ones((1, 200)), np.full(200, -2.0)
        counts = look_alike_counts(np.zeros(1), *data, lambda x: np.exp(20 * x), rng)
        found.append(counts.item())
    assert np.mean(found) == pytest.approx(n_planted, abs=0.5, rel=0.25)
