"""The skorch callbacks that every fit uses."""

import math
from typing import Any

import numpy as np
from skorch import NeuralNet
from skorch.callbacks import Callback
from torch import Tensor
from tqdm.auto import tqdm

WARM_UP_STEPS = 20
# A loss this many times the untrained network's is not on its way to a minimum.
DIVERGENCE = 100


class StopTraining(Exception):
    """Training has ended early, by design."""


class CosineSchedule(Callback):
    """Warm the learning rate up, then lower it to zero over `n_steps`."""

    def __init__(self, n_steps: int) -> None:
        self.n_steps = n_steps
        self.step = 0
        self.factor = 1.0

    def on_batch_begin(self, net: NeuralNet, training: bool, **_: Any) -> None:
        if not training:
            return
        factor = (1 + math.cos(math.pi * self.step / self.n_steps)) / 2
        self.step += 1
        factor *= min(1, self.step / WARM_UP_STEPS)
        # Multiplying leaves room for a scheduler of the user's.
        for group in net.optimizer_.param_groups:
            group["lr"] *= factor / self.factor
        self.factor = factor


class Monitor(Callback):
    """Record each epoch's loss, show it on `bar`, and raise if it has diverged."""

    def __init__(self, bar: tqdm) -> None:
        self.bar = bar
        self.curve: list[float] = []

    def on_epoch_end(self, net: NeuralNet, **_: Any) -> None:
        first = net.history[0]["batches"][0]["train_loss"]
        batches = net.history[-1]["batches"]
        losses = [batch["train_loss"] for batch in batches if "train_loss" in batch]
        # The median, since a batch with a wild row proves nothing.
        limit = first + DIVERGENCE * max(1, abs(first))
        if not (
            np.median(losses) < limit
            and all(weight.isfinite().all() for weight in net.module_.parameters())
        ):
            raise ValueError(
                f"Training diverged: the loss went from {first:.3g} to "
                f"{losses[-1]:.3g}. Lower learning_rate."
            )
        self.curve.append(float(np.mean(losses)))
        self.bar.set_postfix(loss=self.curve[-1], refresh=False)
        self.bar.update(len(losses))


class KeepBest(Callback):
    """End with the weights that did best on the held-out rows.

    Training stops after `patience` epochs without better ones. The untrained weights
    count only with `start_competes`.
    """

    def __init__(self, patience: float, start_competes: bool) -> None:
        self.patience = patience
        self.start_competes = start_competes
        self.loss = math.inf
        self.epoch = 0
        self.weights: dict[str, Tensor] = {}

    def on_epoch_begin(self, net: NeuralNet, dataset_valid: Any, **_: Any) -> None:
        if self.weights:
            return
        self._remember(net)
        if self.start_competes:
            batches = net.get_iterator(dataset_valid)
            losses = [float(net.validation_step(batch)["loss"]) for batch in batches]
            self.loss = float(np.average(losses, weights=[len(X) for X, _ in batches]))

    def on_epoch_end(self, net: NeuralNet, **_: Any) -> None:
        loss = net.history[-1]["valid_loss"]
        if loss < self.loss:
            self.loss = loss
            self._remember(net)
        elif len(net.history) - self.epoch >= self.patience:
            raise StopTraining

    def on_train_end(self, net: NeuralNet, **_: Any) -> None:
        net.module_.load_state_dict(self.weights)

    def _remember(self, net: NeuralNet) -> None:
        self.epoch = len(net.history)
        self.weights = {k: v.clone() for k, v in net.module_.state_dict().items()}
