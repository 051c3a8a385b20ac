"""The training loop, through both estimators."""

from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from skorch.callbacks import Callback, EarlyStopping, LRScheduler

from sklearn_lld import MDSProjector, UncertaintyStudent
from sklearn_lld.datasets import make_identities

PEOPLE = make_identities(43, 3, 6, random_state=0)
X, IDS = PEOPLE.data, PEOPLE.target


@pytest.fixture(params=[MDSProjector, UncertaintyStudent])
def model(request):
    return request.param(max_iter=20, random_state=0)


def result(model, X=X, y=IDS):
    return clone(model).fit(X, y).transform(X)


@pytest.mark.parametrize("batch_size", [2, 128, 1000])
def test_any_batch_size(model, batch_size):
    assert len(X) == 129
    assert np.isfinite(result(model.set_params(batch_size=batch_size))).all()


class Interrupt(Callback):
    def on_epoch_end(self, net, **kwargs):
        raise KeyboardInterrupt


def test_interrupted_fit_raises_and_changes_nothing(model):
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callbacks=[Interrupt()]).fit(X, IDS)
    with pytest.raises(NotFittedError):
        model.transform(X)

    before = model.set_params(callbacks=None).fit(X, IDS).transform(X)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callbacks=[Interrupt()]).fit(3 * X[:, :4] + 1, IDS)
    assert_array_equal(model.transform(X), before)


def test_skorch_early_stopping_is_no_interruption(model):
    stopper = EarlyStopping(patience=2, threshold=1e9, threshold_mode="abs")
    model.set_params(callbacks=[("stop", stopper)], max_iter=500).fit(X, IDS)
    assert model.n_iter_ == 30
    assert len(model.loss_curve_) == 3


def test_learning_rate_follows_a_cosine_times_the_users_schedule(model):
    rates = []

    class Record(Callback):
        def on_grad_computed(self, net, **kwargs):
            assert isinstance(net.optimizer_, torch.optim.SGD)
            rates.append(net.optimizer_.param_groups[0]["lr"])

    model.set_params(
        callbacks=[Record(), LRScheduler("ExponentialLR", gamma=0.5)],
        optimizer=partial(torch.optim.SGD, momentum=0.5),
        learning_rate=0.01,
        max_iter=45,
    ).fit(X, IDS)
    steps = np.arange(45)
    cosine = np.cos(np.pi / 2 * steps / 45) ** 2 * np.minimum(1, (steps + 1) / 20)
    assert_allclose(rates, 0.01 * cosine * 0.5 ** (steps // 10))
    assert not hasattr(model.callbacks[1], "lr_scheduler_")


@pytest.mark.parametrize("learning_rate", [1e3, 1e30])
def test_divergence_is_an_error(model, learning_rate):
    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        model.set_params(learning_rate=learning_rate).fit(X, IDS)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_iter", 0),
        ("batch_size", 1),
        ("learning_rate", np.nan),
        ("validation_fraction", 1),
        ("validation_fraction", "half"),
        ("n_iter_no_change", 0),
        ("hidden_layer_sizes", (8, 0)),
        ("hidden_layer_sizes", "wide"),
        ("optimizer", "adam"),
        ("callbacks", Interrupt()),
        ("device", "gpu"),
        ("device", "cuda:99"),
        ("n_threads", 0),
    ],
)
def test_bad_parameter_is_named(model, name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        model.set_params(**{name: value}).fit(X, IDS)


def test_progress_bar_only_when_verbose(model, capsys):
    result(model)
    assert capsys.readouterr() == ("", "")
    result(model.set_params(verbose=True))
    assert "20/20" in capsys.readouterr().err
