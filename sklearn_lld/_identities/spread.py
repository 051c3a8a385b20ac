"""Distances between rows in units of their noise, for tools that have no metric."""

from functools import cached_property

import numpy as np


class NoiseUnits:
    """Squared distances, with each column scaled by its noise in rows `a` and `b`.

    Those are pairs of one identity each. All methods take row numbers.
    """

    def __init__(self, X: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
        self.X, self.a, self.b = X, a, b
        self.origin = X[a[0]].astype(np.float64)
        noise = np.mean((X[a].astype(np.float64) - X[b]) ** 2, axis=0)
        self.scale = np.divide(1, noise**0.5, out=np.zeros_like(noise), where=noise > 0)

    @cached_property
    def mated(self) -> np.ndarray:
        """The distances within the pairs, except of copies, which show no noise."""
        distances = self.paired(self.a, self.b)
        return distances[distances > 0] if distances.any() else distances

    @cached_property
    def strangers(self) -> float:
        """The median distance between two identities."""
        return float(np.median(self.paired(self.a, np.roll(self.b, 1))))

    def paired(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """From `first[i]` to `second[i]`, (n_pairs,)."""
        steps = self._scaled(first) - self._scaled(second)
        return np.vecdot(steps, steps)

    def compare(self, probes: np.ndarray, templates: np.ndarray) -> np.ndarray:
        """From each probe to each template, (n_probes, n_templates)."""
        A, B = self._scaled(probes), self._scaled(templates)
        distances = A @ (-2 * B.T)
        distances += np.vecdot(A, A)[:, None]
        distances += np.vecdot(B, B)
        return distances

    def floors(self, rows: np.ndarray) -> np.ndarray:
        """The distance of each row to itself."""
        return np.zeros(len(rows))

    def _scaled(self, rows: np.ndarray) -> np.ndarray:
        return (self.X[rows] - self.origin) * self.scale
