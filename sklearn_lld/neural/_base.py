"""What the projector and the student share as scikit-learn estimators."""

from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import torch

from sklearn_lld.neural._runtime import find_device
from sklearn_lld.neural._training import Trainer

# Arrays of these types are converted a block at a time, not copied whole.
DTYPES = ["float64", "float32", "float16", "uint8", "int8", "int16", "int32", "int64"]


def make_trainer(estimator: Any, default_optimizer: type) -> Trainer:
    """Check and gather an estimator's training parameters."""
    params = {field.name: getattr(estimator, field.name) for field in fields(Trainer)}
    params["device"] = device = find_device(estimator.device)
    if estimator.optimizer is None:
        # One fused update is much quicker than a Python loop over small tensors.
        fused = device.type in ("cpu", "cuda")
        params["optimizer"] = partial(default_optimizer, fused=fused)
    return Trainer(**params)


def inference_options(device_name: Any, double: bool = True) -> dict[str, Any]:
    """The device and dtype to predict with; the CPU if the device is absent.

    In double precision, rounding does not tie a row's result to its batch.
    """
    device = find_device(device_name, fall_back=True)
    double = double and device.type in ("cpu", "cuda")
    return {"device": device, "dtype": torch.float64 if double else torch.float32}


def check_output(values: np.ndarray) -> np.ndarray:
    """Refuse to return results that have overflowed."""
    if not np.isfinite(values).all():
        raise ValueError(
            "The network's output is not finite: X is too far from the training data, "
            "or on too large a scale."
        )
    return values
