"""The linear fit that the student's network corrects."""

import numpy as np
from torch import Tensor

from sklearn_lld.neural._training.arrays import MAX_LINEAR_ROWS, principal_axes


def ridge_start(
    X: Tensor, y: Tensor, train: np.ndarray, held_out: np.ndarray, paired: bool
) -> Tensor:
    """Ridge coefficients, (d, m), with the penalty that suits the held-out rows best.

    X is (n, d) and y (n, m), both centred. With `paired` columns, the penalty shrinks
    towards predicting each column of y from its own column of X, not towards zero.
    """
    train = train[:MAX_LINEAR_ROWS]
    inputs, targets = X[train].double(), y[train].double()
    prior = inputs.new_zeros(X.shape[1], y.shape[1])
    if paired:
        slopes = (inputs * targets).sum(0) / inputs.square().sum(0)
        prior = slopes.nan_to_num(0.0).clamp(0, 1).diag()

    variances, axes = principal_axes(inputs)
    moments = axes.T @ (inputs.T @ (targets - inputs @ prior)) / len(train)
    new_inputs = X[held_out].double()
    turned, remainder = new_inputs @ axes, y[held_out] - new_inputs @ prior

    def solve(penalty: float) -> Tensor:
        return moments / (variances[:, None] + penalty)

    def error(penalty: float) -> float:
        # In logs, so that a column which is easy to predict counts like the others.
        squares = (remainder - turned @ solve(penalty)).square().mean(0)
        return float((squares + 1e-30).log().sum())

    return prior + axes @ solve(min(np.logspace(3, -9, 25).tolist(), key=error))
