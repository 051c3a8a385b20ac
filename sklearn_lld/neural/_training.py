"""The one skorch set-up that trains both networks."""

import copy
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.utils import check_scalar
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping
from torch import Tensor, nn
from torch.utils.data import TensorDataset
from tqdm.auto import tqdm

from sklearn_lld._utils.validation import check_real
from sklearn_lld.neural._callbacks import (
    CosineSchedule,
    KeepBest,
    Monitor,
    StopTraining,
)

# An epoch is a pass over the rows, within these bounds on its number of steps.
MIN_EPOCH_STEPS, MAX_EPOCH_STEPS = 10, 100
# More held-out rows than these would slow every epoch and tell no more.
MAX_HELD_OUT = 4096
VALID_BATCH_SIZE = 256


class Split(NamedTuple):
    """Indices of the rows that train, and of those that choose the best weights."""

    train: np.ndarray
    held_out: np.ndarray


def split_groups(
    groups: np.ndarray, fraction: float, rng: np.random.Generator
) -> Split:
    """Hold out whole groups: at least one, and never all.

    `groups`, (n,), runs from 0 without gaps.
    """
    sizes = np.bincount(groups)
    order = rng.permutation(len(sizes))
    wanted = min(fraction * len(groups), MAX_HELD_OUT)
    count = min(np.searchsorted(sizes[order].cumsum(), wanted) + 1, len(sizes) - 1)
    held_out = np.isin(groups, order[:count])
    return Split(*(rng.permutation(np.flatnonzero(m)) for m in (~held_out, held_out)))


@dataclass(frozen=True)
class Trainer:
    """Checked training parameters, under the estimators' names for them."""

    max_iter: int
    batch_size: int
    learning_rate: float
    n_iter_no_change: int | None
    optimizer: Any
    callbacks: list[Any] | None
    device: torch.device
    verbose: bool

    def __post_init__(self) -> None:
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_scalar(self.batch_size, "batch_size", Integral, min_val=2)
        check_real(self.learning_rate, "learning_rate", low=0, closed="neither")
        if self.n_iter_no_change is not None:
            check_scalar(self.n_iter_no_change, "n_iter_no_change", Integral, min_val=1)
        if not callable(self.optimizer):
            raise TypeError(
                "optimizer must be a torch optimizer class, or a functools.partial of "
                f"one, got {self.optimizer!r}."
            )
        if not isinstance(self.callbacks, list | tuple | None):
            raise TypeError(
                f"callbacks must be a list of skorch callbacks, got {self.callbacks!r}."
            )

    def train(
        self,
        network: nn.Module,
        criterion: nn.Module,
        data: TensorDataset,
        split: Split,
        rng: np.random.Generator,
        *,
        weight_decay: float,
        start_competes: bool = False,
    ) -> tuple[int, np.ndarray]:
        """Train `network` in place; return the steps taken and each epoch's loss.

        It ends with the weights that did best on the held-out rows. With
        `start_competes`, those may be the untrained ones.
        """
        batches = _ShuffledBatches(data, split.train, self, rng)
        held_out = TensorDataset(*data[split.held_out])
        schedule = CosineSchedule(self.max_iter)
        patience = (self.n_iter_no_change or math.inf) / batches.epoch_steps
        with tqdm(total=self.max_iter, unit="step", disable=not self.verbose) as bar:
            monitor = Monitor(bar)
            callbacks = [schedule, monitor, *map(_fresh_copy, self.callbacks or [])]
            callbacks.append(KeepBest(patience, start_competes))
            net = _Net(
                network,
                criterion,
                optimizer=self.optimizer,
                optimizer__weight_decay=weight_decay,
                lr=float(self.learning_rate),
                max_epochs=math.ceil(self.max_iter / batches.epoch_steps),
                train_split=lambda dataset: (dataset, held_out),
                iterator_train=lambda dataset, batch_size: batches,
                iterator_valid=lambda dataset, batch_size: _batches_in_order(dataset),
                callbacks=callbacks,
                callbacks__print_log=None,
                device=self.device,
                verbose=0,
            )
            with torch.enable_grad():
                net.fit(data)
        return schedule.step, np.array(monitor.curve)


class _Net(NeuralNet):
    """A net that raises when interrupted; skorch's returns a half-trained model."""

    def partial_fit(self, X: TensorDataset, *_: Any, **__: Any) -> "_Net":
        self.notify("on_train_begin", X=X, y=None)
        with suppress(StopTraining):
            self.fit_loop(X)
        self.notify("on_train_end", X=X, y=None)
        return self

    def notify(self, method_name: str, **kwargs: Any) -> None:
        getattr(self, method_name)(self, **kwargs)
        for _, callback in self.callbacks_:
            try:
                getattr(callback, method_name)(self, **kwargs)
            except KeyboardInterrupt:
                # This is how skorch's own early stopping ends a fit.
                if isinstance(callback, EarlyStopping):
                    raise StopTraining from None
                raise


class _ShuffledBatches:
    """Full batches from one shuffle after another; each loop over it is an epoch.

    Indexing the tensors is far cheaper than collating rows in a DataLoader.
    """

    def __init__(
        self,
        data: TensorDataset,
        rows: np.ndarray,
        trainer: Trainer,
        rng: np.random.Generator,
    ) -> None:
        size = min(trainer.batch_size, len(rows))
        count = len(rows) // size
        self.epoch_steps = min(max(count, MIN_EPOCH_STEPS), MAX_EPOCH_STEPS)

        def draw() -> Iterator[tuple[Tensor, ...]]:
            while True:
                order = torch.from_numpy(rng.permutation(rows)[: count * size])
                for batch in order.view(count, size):
                    yield tuple(part.index_select(0, batch) for part in data.tensors)

        self.stream = islice(draw(), trainer.max_iter)

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        return islice(self.stream, self.epoch_steps)


def _batches_in_order(data: TensorDataset) -> list[tuple[Tensor, ...]]:
    """Batches of nearly equal size, so that none is left with a single row."""
    count = math.ceil(len(data) / VALID_BATCH_SIZE)
    return list(zip(*(part.tensor_split(count) for part in data.tensors), strict=True))


def _fresh_copy(callback: Any) -> Any:
    """Keep a callback's state, which may hold the net, out of the estimator."""
    if isinstance(callback, list | tuple):
        return tuple(map(copy.copy, callback))
    return copy.copy(callback)
