"""Which rows train, and in what order."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset, Subset

# An epoch is a pass over the rows, but long enough to be worth a held-out loss, and
# short enough to catch the best weights.
MIN_EPOCH_STEPS, MAX_EPOCH_STEPS = 10, 100
MAX_HELD_OUT = 4096  # More rows would slow every epoch, and choose the same weights.
MIN_VALID_BATCH = 128  # Smaller batches would spend their time on overhead.


class Split(NamedTuple):
    """Indices of the rows that train, and of those that choose the best weights."""

    train: Any
    held_out: Any

    def subsets(self, data: Dataset) -> tuple[Subset, Subset]:
        return Subset(data, self.train), Subset(data, self.held_out)


def split_groups(groups: np.ndarray, share: float, rng: np.random.Generator) -> Split:
    """Hold out whole groups, at least one and never all.

    `groups`, (n,), runs from 0, and `share` is that of the rows to hold out.
    """
    sizes = np.bincount(groups)
    order = rng.permutation(len(sizes))
    wanted = min(share * len(groups), MAX_HELD_OUT)
    # A group that alone exceeds the share goes last, lest it be the only one held out.
    order = order[np.argsort(sizes[order] > wanted, kind="stable")]
    count = min(np.searchsorted(sizes[order].cumsum(), wanted) + 1, len(sizes) - 1)
    held_out = np.isin(groups, order[:count])
    return Split(*(rng.permutation(np.flatnonzero(m)) for m in (~held_out, held_out)))


def epoch_steps(n_rows: int, batch_size: int) -> int:
    return min(max(n_rows // batch_size, MIN_EPOCH_STEPS), MAX_EPOCH_STEPS)


class ShuffledBatches:
    """Full batches from one shuffle after another; each loop over it is an epoch.

    Indexing the tensors is far cheaper than collating rows in a DataLoader.
    """

    def __init__(
        self, data: Any, batch_size: int, n_steps: int, rng: np.random.Generator
    ) -> None:
        n, size = len(data), min(batch_size, len(data))
        orders = (rng.permutation(data.indices)[: n - n % size] for _ in range(n_steps))
        batches = (
            [part.index_select(0, rows) for part in data.dataset.tensors]
            for order in orders
            for rows in torch.from_numpy(order).view(-1, size)
        )
        self.stream, self.length = islice(batches, n_steps), epoch_steps(n, size)

    def __iter__(self) -> Iterator:
        return islice(self.stream, self.length)


def in_order(data: Subset, batch_size: int) -> list:
    """Batches of nearly equal size, so that none is left with a single row."""
    count = math.ceil(len(data) / max(batch_size, MIN_VALID_BATCH))
    return [data[rows] for rows in np.array_split(np.arange(len(data)), count)]
