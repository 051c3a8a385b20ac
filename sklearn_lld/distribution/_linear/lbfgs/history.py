"""What L-BFGS remembers of the curvature."""

from collections.abc import Callable

import numpy as np


class History:
    """The latest steps and the changes of gradient they caused.

    The penalty's part of each change is known exactly, so the history outlives a change
    of penalties. The loss's part does not depend on the targets, so it outlives a
    change of those too.
    """

    def __init__(self, shape: tuple[int, int], dtype: type) -> None:
        # Very wide models remember less, to bound the memory.
        capacity = int(np.clip(2**25 / max(shape[0] * shape[1], 1), 3, 10))
        self.dtype, self._shape = dtype, shape
        self._steps: np.ndarray = np.empty((capacity, shape[0] * shape[1]), dtype)
        self._changes = np.empty_like(self._steps)
        self._products: np.ndarray = np.empty((capacity, capacity), dtype)
        self._penalty: np.ndarray = np.zeros((shape[0], 1), dtype)
        self._count = 0
        self.precondition: Callable[[np.ndarray], np.ndarray] = np.copy

    def _held(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Views of the steps, the changes and their inner products."""
        n = self._count
        return self._steps[:n], self._changes[:n], self._products[:n, :n]

    def suits(self, penalty: np.ndarray) -> bool:
        """Whether `precondition` was made for a penalty much like this one."""
        return bool(np.all(np.abs(self._penalty.ravel() - penalty) < penalty / 2))

    def clear(self) -> None:
        """Forget the steps."""
        self._count = 0

    def set_penalty(self, penalty: np.ndarray) -> None:
        """Restate the changes for another penalty, of shape (n_modes,)."""
        shift = penalty[:, None] - self._penalty
        self._penalty = penalty[:, None]
        if not shift.any():
            return
        steps, changes, products = self._held()
        shift = np.repeat(shift, self._shape[1])
        for step, change in zip(steps, changes, strict=True):
            change += shift * step
        products[:] = steps @ changes.T

    def add(self, step: np.ndarray, loss_change: np.ndarray) -> None:
        """Record a step and the change in the unpenalised gradient."""
        if np.vdot(step, loss_change) <= 0:  # The loss is convex: this is rounding.
            return
        slot = self._count % len(self._steps)
        self._count += 1
        steps, changes, products = self._held()
        steps[slot] = step.ravel()
        changes[slot] = (loss_change + self._penalty * step).ravel()
        products[:, slot] = steps @ changes[slot]

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """Multiply by the inverse Hessian estimate.

        This is the two-loop recursion, with each loop written as a triangular system.
        """
        if not self._count:
            return self.precondition(gradient)
        steps, changes, products = self._held()
        age = (self._count - 1 - np.arange(len(steps))) % len(self._steps)
        triangle = np.where(age[:, None] >= age, products, 0)
        newest = age.argmin()
        change = changes[newest].reshape(self._shape)
        scale = triangle[newest, newest] / np.vdot(change, self.precondition(change))

        first = np.linalg.solve(triangle, steps @ gradient.ravel())
        result = self.precondition(
            gradient - (first @ changes).reshape(self._shape)
        ).ravel()
        result *= scale
        second = np.linalg.solve(
            triangle.T, triangle.diagonal() * first - changes @ result
        )
        return (result + second @ steps).reshape(self._shape)
