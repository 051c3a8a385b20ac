"""The tail model against a known law and a numerical gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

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
