import numpy as np
import pytest


@pytest.fixture
def linear():
    """Make n rows of five columns and y = 40 + 10·x0 + 3·noise; the best MAE is 2.4."""

    def make(n, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((n, 5))
        return X, 40 + 10 * X[:, 0] + 3 * rng.standard_normal(n)

    return make


@pytest.fixture
def people(fgnet):
    """FG-NET's training and test rows."""
    new = fgnet.groups % 4 == 0
    return [(fgnet.data[rows], fgnet.target[rows]) for rows in (~new, new)]
