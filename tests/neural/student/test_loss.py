import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from sklearn_lld import UncertaintyStudent
from sklearn_lld.neural._student.loss import StudentLoss


def transcribed_loss(y, mu, l, noise, population, lam, gamma, delta):
    n, sigma_g = len(y), np.diag(population)
    L_s = L_g = L_rs = 0.0
    for i in range(n):
        for j in range(y.shape[1]):
            variance = np.exp(l[i, j]) + noise[i, j]
            L_s += (np.log(variance) + (y[i, j] - mu[i, j]) ** 2 / variance) / (2 * n)
        L_g += np.log(np.linalg.det(sigma_g)) / (2 * n)
        L_g += y[i] @ np.linalg.inv(sigma_g) @ y[i] / (2 * n)
        L_rs += np.linalg.norm(np.diag(np.exp(l[i])), "fro") ** 2 / (2 * n)
    L_rg = np.linalg.norm(sigma_g, "fro") ** 2 / 2
    return L_s + lam * L_g + gamma * L_rs + delta * L_rg


@pytest.mark.parametrize("noise_size", [0, 1])
def test_loss_matches_a_transcription(noise_size):
    rng = np.random.default_rng(0)
    y, mu, l, guess = rng.normal(size=(4, 7, 3))
    noise, spread = noise_size * rng.random((7, 3)), rng.random(3)
    weights = 0.3, 0.2, 0.7
    criterion = StudentLoss(torch.tensor(spread), *weights)
    outputs = torch.tensor((mu - guess) / spread), torch.tensor(l - 2 * np.log(spread))
    loss = criterion(outputs, torch.tensor(np.stack([y, guess, noise], axis=1)))
    population = np.full(3, criterion.population)
    assert loss.item() == pytest.approx(
        transcribed_loss(y, mu, l, noise, population, *weights)
    )


def test_population_variance_minimises_the_loss():
    X, y = np.random.default_rng(0).normal(size=(2, 40, 2))
    y = y * [1, 50] + 7
    student = UncertaintyStudent(max_iter=5, population_penalty=0).fit(X, y)
    assert_allclose(student.population_mean_, y.mean(axis=0))
    assert_allclose(student.population_variance_, y.var(axis=0))

    z = (y - y.mean(axis=0)) / y.std(axis=0)
    best = minimize(
        lambda l: transcribed_loss(z, z, 0 * z, 0 * z, np.exp(l), 0.4, 0, 0.9), [0, 0]
    )
    student = UncertaintyStudent(
        max_iter=5, population_weight=0.4, population_penalty=0.9
    ).fit(X, y)
    assert_allclose(student.population_variance_, np.exp(best.x) * y.var(axis=0), 1e-4)
