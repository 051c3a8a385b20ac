"""The one skorch set-up that trains both networks."""

import copy
import math
from contextlib import suppress
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping
from skorch.utils import noop
from torch import nn
from torch.utils.data import Dataset
from tqdm.auto import tqdm

from sklearn_lld._utils.validation import check_real
from sklearn_lld.neural._training import batches
from sklearn_lld.neural._training.callbacks import CosineSchedule, Monitor
from sklearn_lld.neural._training.runtime import find_device


def check_training_parameters(model: Any) -> None:
    """Check the parameters of an estimator that `train` reads."""
    check_scalar(model.max_iter, "max_iter", Integral, min_val=1)
    check_scalar(model.batch_size, "batch_size", Integral, min_val=2)
    check_real(model.learning_rate, "learning_rate", low=0, closed="neither")
    if model.n_iter_no_change is not None:
        check_scalar(model.n_iter_no_change, "n_iter_no_change", Integral, min_val=1)
    if not (model.optimizer is None or callable(model.optimizer)):
        raise TypeError(f"optimizer must be a torch class, got {model.optimizer!r}.")
    check_scalar(model.callbacks, "callbacks", (list, tuple, type(None)))
    find_device(model.device)


def train(
    model: Any,
    network: nn.Module,
    criterion: nn.Module,
    data: Dataset,
    split: batches.Split,
    rng: np.random.Generator,
    optimizer: Any,
) -> tuple[int, np.ndarray]:
    """Train `network` in place, to its best held-out loss.

    Parameters
    ----------
    model : estimator
        Gives `max_iter`, `batch_size` and the other settings of the training.
    network, criterion : torch modules
        What is trained, and its loss.
    data : TensorDataset
        Inputs and targets.
    split : Split
        The rows that train, and those that choose the best weights.
    rng : Generator
        Source of the batches.
    optimizer : callable
        Builds the torch optimizer from the weights and `lr`.

    Returns
    -------
    n_steps : int
        The steps taken.
    losses : ndarray of shape (n_epochs,)
        The mean training loss of each epoch.
    """
    steps = batches.epoch_steps(len(split.train), model.batch_size)
    patience = np.ceil((model.n_iter_no_change or np.inf) / steps)
    schedule = CosineSchedule(model.max_iter)
    keep_best = EarlyStopping(patience=patience, threshold=0, sink=noop, load_best=True)
    users = map(_fresh_copy, model.callbacks or [])
    with tqdm(total=model.max_iter, unit="step", disable=not model.verbose) as bar:
        net = _Net(
            network,
            criterion,
            optimizer=optimizer,
            lr=float(model.learning_rate),
            max_epochs=math.ceil(model.max_iter / steps),
            batch_size=model.batch_size,
            train_split=split.subsets,
            iterator_train=partial(batches.ShuffledBatches, n_steps=model.max_iter),
            iterator_train__rng=rng,
            iterator_valid=batches.in_order,
            # A user's callbacks come last, so that any weights they load are kept.
            callbacks=[schedule, Monitor(bar), ("keep_best", keep_best), *users],
            callbacks__print_log=None,
            device=model.device,
            verbose=int(bool(model.verbose)),
        ).fit(data)
    return schedule.step, np.array(net.history[:, "train_loss"])


class _EarlyStop(Exception):
    """Training has ended early, by design."""


class _Net(NeuralNet):
    """A net that raises when interrupted; skorch's returns a half-trained model."""

    def partial_fit(self, X: Dataset, *_: Any, **__: Any) -> "_Net":
        self.notify("on_train_begin", X=X, y=None)
        with suppress(_EarlyStop):
            self.fit_loop(X)
        self.notify("on_train_end", X=X, y=None)
        return self

    def notify(self, method_name: str, **kwargs: Any) -> None:
        getattr(self, method_name)(self, **kwargs)
        stop = False
        for _, callback in self.callbacks_:
            try:
                getattr(callback, method_name)(self, **kwargs)
            except KeyboardInterrupt:
                # This is how skorch's own early stopping ends a fit.
                if not isinstance(callback, EarlyStopping):
                    raise
                stop = True
        if stop:
            raise _EarlyStop


def _fresh_copy(callback: Any) -> Any:
    """Keep a callback's state, which may hold the net, out of the estimator."""
    if isinstance(callback, list | tuple):
        return tuple(map(copy.copy, callback))
    return copy.copy(callback)
