"""Shared masks against torch's own dropout, on layers of every kind."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from sklearn_lld.neural._student.monte_carlo import DropoutPasses

# Four rows of four tokens of four features, so that no size gives the rows' axis away.
X = torch.tensor(np.random.default_rng(0).normal(size=(4, 4, 4)))


class Wrapped(nn.Module):
    def __init__(self, layer, call=lambda layer, X: layer(X)):
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, X):
        mean = self.call(self.layer, X).mean(1)
        return mean, torch.zeros_like(mean)


def tokens_first(layer, X):
    return layer(X.transpose(0, 1)).transpose(0, 1)


def attention(keys=4, **options):
    layer = nn.MultiheadAttention(
        4, 2, 0.3, batch_first=True, kdim=keys, vdim=keys, **options
    )
    return Wrapped(layer, lambda f, X: f(X, X[..., :keys], X[..., :keys])[0])


def encoder(**options):
    return nn.TransformerEncoderLayer(4, 2, 8, 0.2, **options)


MODULES = {
    "alpha": lambda: Wrapped(nn.AlphaDropout(0.2)),
    "alpha by channel": lambda: Wrapped(nn.FeatureAlphaDropout(0.2)),
    "by channel": lambda: Wrapped(nn.Dropout1d(0.2)),
    "torch.dropout": lambda: Wrapped(
        nn.Identity(), lambda f, X: torch.dropout(X, 0.2, f.training)
    ),
    "tokens first": lambda: Wrapped(nn.Dropout(0.2), tokens_first),
    "attention": attention,
    "attention to other sizes": lambda: attention(3, bias=False, add_zero_attn=True),
    "encoder": lambda: Wrapped(encoder(batch_first=True)),
    "encoder, tokens first": lambda: Wrapped(encoder(), tokens_first),
}


def build(make):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return nn.Sequential(make()).double().eval().requires_grad_(False)


@pytest.mark.parametrize("name", MODULES)
def test_moments_are_those_of_torchs_dropout(name):
    network = build(MODULES[name])
    moments = DropoutPasses(network, X[:1], 400, seed=0)(X, "diag")
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        samples = network.train()(X.repeat(2000, 1, 1))[0].view(2000, 4, 4).numpy()
    assert (np.abs(moments.mean - samples.mean(0)) < 0.25 * samples.std(0)).all()
    assert_allclose(moments.epistemic.mean(), samples.var(0).mean(), rtol=0.15)


def merged():
    return Wrapped(nn.Dropout(0.2), lambda f, X: f(X.reshape(-1, 4)).view(X.shape))


@pytest.mark.parametrize("make", [*MODULES.values(), merged])
def test_a_row_does_not_depend_on_its_neighbours(make):
    passes = DropoutPasses(build(make), X[:1], 5, seed=0)
    together = passes(X, "diag")
    assert together.epistemic.any(axis=1).all()
    for alone, whole in zip(passes(X[2:3], "diag"), together, strict=True):
        assert_allclose(alone, whole[2:3], atol=1e-12)
