import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.base import clone
from sklearn.metrics import r2_score
from torch import nn

from sklearn_lld import UncertaintyStudent
from sklearn_lld.datasets import make_identities

Z90 = norm.ppf(0.95)
PEOPLE = make_identities(40, 3, 4, random_state=0)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def quick(**params):
    return UncertaintyStudent(**{"max_iter": 20, "random_state": 0, **params})


def spots(n, seed, size=8):
    """Images of a spot, and its noisy position."""
    rng = np.random.default_rng(seed)
    position = rng.uniform(1, size - 2, (n, 2))
    rows, columns = np.exp(-((np.arange(size) - position.T[:, :, None]) ** 2) / 2)
    images = (255 * rows[:, :, None] * columns[:, None]).astype(np.uint8)
    return images, position + 0.3 * rng.normal(size=position.shape)


def test_learns_from_images():
    student = quick(max_iter=200).fit(*spots(1000, 0))
    images, y = spots(1000, 1)
    mean, std = student.predict(images, return_std=True)
    assert r2_score(y, mean) > 0.9
    assert 0.87 < np.mean(np.abs(y - mean) < Z90 * std) < 0.93
    assert_allclose(student.predict(images[:1]), mean[:1], rtol=1e-5)
    with pytest.raises(ValueError, match="fitted on shape"):
        student.predict(images[:, :, :5])
    with pytest.raises(ValueError, match="teacher"):
        student.fit(images, np.arange(1000) // 2)


@pytest.mark.parametrize("shape", [(3, 9, 5), (1, 1, 1), (2, 1, 40)])
def test_images_of_any_shape(shape):
    rng = np.random.default_rng(0)
    images = rng.random((10, *shape))
    before = torch.get_rng_state()
    output = quick(max_iter=3).fit_transform(images, rng.random((10, 2)))
    assert np.isfinite(output).all()
    assert torch.equal(torch.get_rng_state(), before)


class PairModule(nn.Module):
    """Has batch norm, a lazy layer, and dropout as a layer and as a function."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Flatten(),
            nn.LazyLinear(32),
            nn.BatchNorm1d(32),
            nn.ReLU(),
            nn.Dropout(0.1),
        )
        self.last = nn.Linear(32, 4)

    def forward(self, X):
        hidden = nn.functional.dropout(self.body(X), 0.05, self.training)
        return self.last(hidden).chunk(2, dim=1)


def feature_module():
    return nn.Sequential(
        nn.Unflatten(1, (1, 8)), nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Dropout2d(0.1)
    )


@pytest.mark.parametrize("module", [PairModule, feature_module])
def test_own_module_learns_and_survives_pickling(module):
    student = quick(module=module, max_iter=300, n_mc_samples=20).fit(*spots(1000, 0))
    images, y = spots(1000, 1)
    mean, std = student.predict(images, return_std=True)
    assert r2_score(y, mean) > 0.85
    assert 0.87 < np.mean(np.abs(y - mean) < Z90 * std) < 0.93
    assert student.predict_uncertainty(images)[1].all()
    assert_allclose(student.predict(images[3:4]), mean[3:4], rtol=1e-5)
    assert_array_equal(pickle.loads(pickle.dumps(student)).predict(images), mean)


@pytest.mark.parametrize("make", [feature_module, lambda: PairModule])
def test_own_module_is_reproducible_and_untouched(make):
    module, (images, y) = make(), spots(60, 0)
    original = copy.deepcopy(module)
    student = quick(module=module, n_mc_samples=5)
    before = torch.get_rng_state()
    serial = student.fit_transform(images, y)
    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(clone(student).fit_transform, images, y) for _ in range(3)]
    for job in jobs:
        assert_array_equal(job.result(), serial)
    assert torch.equal(torch.get_rng_state(), before)
    if isinstance(module, nn.Module):
        assert module.training
        torch.testing.assert_close(module.state_dict(), original.state_dict())


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("when", ["before", "after"])
def test_hooks_on_a_sequential_also_run_in_prediction(when, nested):
    module = nn.Sequential(nn.Flatten(), nn.Dropout(0.05))
    if when == "before":
        module.register_forward_pre_hook(lambda module, inputs: -inputs[0])
    else:
        module.register_forward_hook(lambda module, inputs, output: -output)
    module = nn.Sequential(module) if nested else module
    student = quick(module=module, max_iter=100, n_mc_samples=10).fit(*spots(500, 0))
    images, y = spots(200, 1)
    assert r2_score(y, student.predict(images)) > 0.8


def test_a_module_changed_after_fit_is_named():
    student = quick(module=nn.Linear(4, 5)).fit(PEOPLE.data, PEOPLE.target)
    with pytest.raises(ValueError, match="module has changed"):
        student.set_params(module=nn.Linear(4, 6)).predict(PEOPLE.data)


@needs_gpu
@pytest.mark.parametrize("module", [None, PairModule, feature_module])
def test_images_on_a_gpu(module):
    images, y = spots(1000, 0)
    before = torch.cuda.get_rng_state()
    student = quick(module=module, max_iter=300, device="cuda").fit(images, y)
    on_gpu = student.predict(images)
    assert r2_score(y, on_gpu) > 0.85
    assert torch.equal(torch.cuda.get_rng_state(), before)
    assert_allclose(student.set_params(device="cpu").predict(images), on_gpu, atol=0.02)
