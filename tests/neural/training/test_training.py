"""The training loop, through both estimators."""

import pickle
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from skorch.callbacks import (
    Callback,
    Checkpoint,
    EarlyStopping,
    EpochScoring,
    LRScheduler,
    TrainEndCheckpoint,
)

from sklearn_lld import MDSProjector, UncertaintyStudent
from sklearn_lld.datasets import make_identities
from sklearn_lld.neural._training.batches import split_groups
from sklearn_lld.neural._training.runtime import torch_state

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


@pytest.mark.parametrize(
    "scheduler",
    [
        LRScheduler("ExponentialLR", gamma=0.5),
        LRScheduler("LambdaLR", lr_lambda=lambda epoch: 0.5**epoch),
        LRScheduler(
            "LambdaLR", step_every="batch", lr_lambda=lambda i: 0.5 ** (i // 10)
        ),
    ],
)
def test_learning_rate_follows_a_cosine_times_the_users_schedule(model, scheduler):
    rates = []

    class Record(Callback):
        def on_grad_computed(self, net, **kwargs):
            assert isinstance(net.optimizer_, torch.optim.SGD)
            rates.append(net.optimizer_.param_groups[0]["lr"])

    model.set_params(
        callbacks=[Record(), scheduler],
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


@pytest.mark.parametrize("verbose", [False, True])
@pytest.mark.parametrize("kind", [Checkpoint, TrainEndCheckpoint])
def test_a_checkpoint_pickles_the_net(model, kind, verbose, tmp_path, monkeypatch):
    expected = result(model)
    checkpoint = kind(f_pickle="net.pkl", dirname=str(tmp_path), fn_prefix="")
    model.set_params(callbacks=[checkpoint], verbose=verbose)
    assert_array_equal(result(model), expected)
    state = torch.load(tmp_path / "params.pt")
    # skorch 1.1 opens a net with torch.load, which now takes only weights by default.
    monkeypatch.setattr(torch, "load", partial(torch.load, weights_only=False))
    net = pickle.loads((tmp_path / "net.pkl").read_bytes())
    torch.testing.assert_close(net.module_.state_dict(), state)
    moments = net.optimizer_.state_dict()["state"]
    saved = torch.load(tmp_path / "optimizer.pt")["state"]
    assert moments
    torch.testing.assert_close(moments, saved)


def test_weights_that_a_callback_loads_stand(tmp_path):
    first = Checkpoint(
        lambda net: len(net.history) == 1, dirname=str(tmp_path), load_best=True
    )
    model = UncertaintyStudent(max_iter=60, callbacks=[first], random_state=0)
    model.fit(X, np.sin(X))
    for name, weight in torch.load(tmp_path / "params.pt").items():
        assert_array_equal(model.weights_[name], weight)


def test_callbacks_see_every_epoch_and_disjoint_rows(model):
    sizes = []

    class Record(Callback):
        def on_epoch_end(self, net, dataset_train, dataset_valid, **kwargs):
            sizes.append(len(dataset_train) + len(dataset_valid))

    scoring = EpochScoring(lambda net, X, y: 1.0, name="constant")
    stopper = EarlyStopping("constant", patience=1)
    model.set_params(callbacks=[scoring, stopper, Record()], max_iter=500).fit(X, IDS)
    assert sizes == [len(X)] * 2


def test_patience_ends_a_fit_at_its_best_weights():
    noise, losses = np.random.default_rng(0).normal(size=X.shape), []

    class Record(Callback):
        def on_train_end(self, net, **kwargs):
            losses.extend(net.history[:, "valid_loss"])

    model = UncertaintyStudent(
        n_iter_no_change=25, callbacks=[Record()], random_state=0
    )
    assert model.fit(X, noise).n_iter_ == 10 * (np.argmin(losses) + 1 + 3) < 3000


@pytest.mark.parametrize("seed", range(5))
def test_a_giant_group_is_not_the_one_held_out(seed):
    groups = np.r_[np.zeros(60, dtype=int), 1 + np.arange(60) // 10]
    split = split_groups(groups, 0.3, np.random.default_rng(seed))
    assert len(split.held_out) == 40


def test_a_device_without_cuda_s_interface_is_seeded_and_restored(monkeypatch):
    backend = SimpleNamespace(state="the user's")
    for name, function in {
        "manual_seed": lambda seed: setattr(backend, "state", seed),
        "get_rng_state": lambda device: backend.state,
        "set_rng_state": lambda state, device: setattr(backend, "state", state),
    }.items():
        monkeypatch.setattr(torch.mps, name, function)
    with torch_state(1, 7, torch.device("mps")):
        assert backend.state == 7
    assert backend.state == "the user's"
