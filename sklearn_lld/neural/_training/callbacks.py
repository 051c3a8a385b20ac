"""The skorch callbacks that every fit uses."""

import math
from typing import Any

import numpy as np
from skorch import NeuralNet
from skorch.callbacks import Callback
from tqdm.auto import tqdm

WARM_UP_STEPS = 20  # Adam's first steps rest on too few gradients to be long.
# A loss this many times the untrained network's is not on its way to a minimum.
DIVERGENCE = 100


class CosineSchedule(Callback):
    """Warm the learning rate up, then lower it to zero over `n_steps`.

    It scales the rate during a step only. A torch scheduler, run by skorch's
    LRScheduler, would overwrite a user's scheduler or be overwritten by it.
    """

    def __init__(self, n_steps: int) -> None:
        self.n_steps, self.step = n_steps, 0

    def on_batch_begin(self, net: NeuralNet, training: bool, **_: Any) -> None:
        self.rates = [group["lr"] for group in net.optimizer_.param_groups]
        factor = (1 + math.cos(math.pi * self.step / self.n_steps)) / 2
        self.step += training
        for group, rate in zip(net.optimizer_.param_groups, self.rates, strict=True):
            group["lr"] = rate * factor * min(1, self.step / WARM_UP_STEPS)

    def on_batch_end(self, net: NeuralNet, **_: Any) -> None:
        for group, rate in zip(net.optimizer_.param_groups, self.rates, strict=True):
            group["lr"] = rate


class Monitor(Callback):
    """Show each epoch's loss on `bar`, and raise if it has diverged."""

    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def __getstate__(self) -> dict[str, Any]:
        # A checkpoint pickles the net with its callbacks, and a bar holds a stream.
        return {"bar": None}

    def on_epoch_end(self, net: NeuralNet, **_: Any) -> None:
        first = net.history[0, "batches", 0, "train_loss"]
        losses = net.history[-1, "batches", :, "train_loss"]
        # The median, since one wild row can raise the loss of a single batch.
        bounded = np.median(losses) < first + DIVERGENCE * max(1, abs(first))
        if not (bounded and all(w.isfinite().all() for w in net.module_.parameters())):
            raise ValueError(
                f"Training diverged: the loss went from {first:.3g} to "
                f"{losses[-1]:.3g}. Lower learning_rate."
            )
        if self.bar is not None:
            self.bar.set_postfix(loss=np.mean(losses), refresh=False)
            self.bar.update(len(losses))
