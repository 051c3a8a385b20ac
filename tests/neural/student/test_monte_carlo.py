import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from sklearn_lld.neural._student.monte_carlo import DropoutPasses
from sklearn_lld.neural._student.network import student_network

X = torch.tensor(np.random.default_rng(0).normal(size=(7, 4)))


def random_network(module=None, dropout=0.3):
    network = student_network(
        module,
        input_shape=(4,),
        n_outputs=3,
        hidden_sizes=(200,),
        dropout=dropout,
        seed=0,
    )
    generator = torch.Generator().manual_seed(0)
    for weight in network.parameters():
        nn.init.normal_(weight, std=0.2, generator=generator)
    return network.double().eval().requires_grad_(False)


def plain_loop(network, n_passes, input_rate):
    """Every pass in full, with masks applied by hand."""
    rng, head = np.random.default_rng(5), network[-1]
    means, variances = [], []
    for _ in range(n_passes):
        inputs = X
        if input_rate:
            inputs = X * torch.tensor((rng.random(4) >= input_rate) / (1 - input_rate))
        hidden = nn.functional.silu(network[-3](inputs))
        means.append(head.mean(hidden * torch.tensor((rng.random(200) >= 0.3) / 0.7)))
        variances.append(head(hidden)[1].exp())
    means = np.stack(means)
    covariances = [np.cov(means[:, i].T, bias=True) for i in range(len(X))]
    return means.mean(axis=0), np.mean(variances, axis=0), np.array(covariances)


@pytest.mark.parametrize("n_passes", [1, 2, 400])
@pytest.mark.parametrize("input_rate", [0, 0.2])
def test_moments_match_a_plain_loop(n_passes, input_rate):
    network = random_network(nn.Dropout(input_rate, inplace=True))
    mean, aleatoric, covariance = plain_loop(network, n_passes, input_rate)
    passes = DropoutPasses(network, X[:1], n_passes, seed=5)
    diagonal = np.einsum("ijj->ij", covariance)
    for spread, epistemic in [("full", covariance), ("diag", diagonal)]:
        for found, expected in zip(
            passes(X, spread), (mean, aleatoric, epistemic), strict=True
        ):
            assert_allclose(found, expected, atol=1e-12)


def test_many_passes_approach_the_closed_form():
    network = random_network()
    hidden, head = network[:-1](X), network[-1]
    moments = DropoutPasses(network, X[:1], 20_000, seed=0)(X, "diag")
    assert_allclose(moments.mean, head(hidden)[0], atol=0.02)
    assert_allclose(
        moments.epistemic, 0.3 / 0.7 * hidden**2 @ head.mean.weight.T**2, 0.05
    )


def test_no_dropout_gives_no_epistemic_variance():
    network = random_network(dropout=0)
    moments = DropoutPasses(network, X[:1], 50, seed=0)(X, "full")
    assert_allclose(moments.mean, network(X)[0])
    assert_allclose(moments.epistemic, np.zeros((7, 3, 3)))


def test_layers_before_the_first_dropout_run_once():
    network = random_network(nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.5)))
    passes, calls = DropoutPasses(network, X[:1], 50, seed=0), []
    for layer in (network[0][0], network[-1]):
        layer.register_forward_hook(lambda layer, *_: calls.append(layer))
    passes(X, "diag")
    assert calls == [network[0][0]] + 50 * [network[-1]]


def test_memory_does_not_grow_with_the_passes():
    network = random_network()

    def peak(n_passes):
        tracemalloc.start()
        try:
            DropoutPasses(network, X[:1], n_passes, seed=0)(X, "diag")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(30_000) < 1.2 * peak(1000)
