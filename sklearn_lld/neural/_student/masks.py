"""Dropout at prediction time, with one mask for all rows.

A row's output must not depend on the rows beside it, as it would with torch's masks.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

SELU_FLOOR = -1.7580993408473766  # The value to which alpha dropout sets a unit.

# For each kind of dropout: whether it drops whole channels, and whether it is alpha.
_KINDS: dict[Callable, tuple[bool, bool]] = {
    functional.dropout: (False, False),
    functional.dropout1d: (True, False),
    functional.dropout2d: (True, False),
    functional.dropout3d: (True, False),
    functional.alpha_dropout: (False, True),
    functional.feature_alpha_dropout: (True, True),
    torch.dropout: (False, False),
    torch.feature_dropout: (True, False),
    torch.alpha_dropout: (False, True),
    torch.feature_alpha_dropout: (True, True),
}


def draw_masks(rng: np.random.Generator, shape: Any, rate: float) -> np.ndarray:
    # NumPy's generator gives the same masks on every device.
    return np.asarray((rng.random(shape) >= rate) / (1 - rate or 1))


class SharedMasks(TorchFunctionMode):
    """Turns on dropout, and nothing else, for one pass in this thread.

    `row_axes` gives, for each dropout in turn, the axes along which its input grows
    with the batch; the mask is shared along them. `shapes` records those inputs.
    """

    def __init__(self, rng: np.random.Generator, row_axes: Sequence = ()) -> None:
        super().__init__()
        self.rng, self.row_axes = rng, iter(row_axes)
        self.shapes: list[torch.Size] = []

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.multi_head_attention_forward:
            call = inspect.signature(func).bind(*args, **kwargs).arguments
            return self._attend(call) if call["dropout_p"] else func(**call)
        if func in _KINDS and (rate := args[1] if args[1:] else kwargs["p"]):
            dropped = self._drop(args[0], rate, *_KINDS[func])
            return args[0].copy_(dropped) if kwargs.get("inplace") else dropped
        return func(*args, **kwargs)

    def _drop(self, X: Tensor, rate: float, channels: bool, alpha: bool) -> Tensor:
        self.shapes.append(X.shape)
        shared = {*next(self.row_axes, [0]), *(range(2, X.ndim) if channels else ())}
        shape = [1 if axis in shared else size for axis, size in enumerate(X.shape)]
        mask = torch.from_numpy(draw_masks(self.rng, shape, rate)).to(X)
        if not alpha:
            return X * mask
        # The affine map that keeps a mean of 0 and a variance of 1.
        gain = ((1 - rate) / (1 + rate * SELU_FLOOR**2)) ** 0.5
        return gain * ((X - SELU_FLOOR) * mask + SELU_FLOOR)

    def _attend(self, call: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        """Attention, whose dropout of the weights torch hides from this mode.

        The output is linear in the weights, so their change can be added afterwards.
        """
        full: dict = call | {"need_weights": True, "average_attn_weights": False}
        output, weights = functional.multi_head_attention_forward(**full)
        assert weights is not None
        dropped = self._drop(weights, call["dropout_p"], False, False)
        packed, bias = call["in_proj_weight"], call["in_proj_bias"]
        values = functional.linear(
            call["value"],
            call["v_proj_weight"] if packed is None else packed.chunk(3)[2],
            None if bias is None else bias.chunk(3)[2],
        ).unflatten(-1, (call["num_heads"], -1))
        change = (dropped - weights)[..., : len(values)]
        change = torch.einsum("...hqk,k...hd->q...hd", change, values).flatten(-2)
        output = output + functional.linear(change, call["out_proj_weight"])
        if call["average_attn_weights"]:
            dropped = dropped.mean(-3)
        return output, dropped if call["need_weights"] else None
