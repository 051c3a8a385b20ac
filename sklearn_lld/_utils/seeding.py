"""Make a user's estimator repeatable."""

from typing import Any

import numpy as np
from sklearn import clone


def seeded(estimator: Any, rng: np.random.Generator) -> Any:
    """A clone, with a seed wherever it has none."""
    unset = [
        name
        for name, value in estimator.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    seeds = {name: int(rng.integers(2**31 - 1)) for name in unset}
    return clone(estimator).set_params(**seeds) if seeds else clone(estimator)
