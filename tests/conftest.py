import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import settings

from sklearn_lld.datasets import fetch_fgnet, make_ageing

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=30
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_file():
    """Give the path of a real data file, or skip the test."""

    def find(name):
        path = Path(os.environ.get("SKLEARN_LLD_DATA", "")) / name
        if not path.is_file():
            pytest.skip(f"{name} is not in the folder that SKLEARN_LLD_DATA names")
        return path

    return find


@pytest.fixture(scope="session")
def load_npz(data_file):
    """Give the arrays of a real data set by its file's stem, or skip the test."""

    def load(stem):
        with np.load(data_file(f"{stem}.npz")) as arrays:
            return dict(arrays)

    return load


@pytest.fixture(scope="session")
def fgnet(data_file):
    return fetch_fgnet(data_home=data_file("FG-Net.mat").parent)


@pytest.fixture
def faces():
    """Small generated ageing data: 300 photos of 30 people."""
    return make_ageing(n_people=30, n_features=12, random_state=0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
