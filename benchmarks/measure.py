"""Timing, memory, data and reporting for the benchmark scripts."""

import os
import time
import tracemalloc
from pathlib import Path

import numpy as np

from sklearn_lld.datasets import make_ageing


def seconds(run, repeats=5, budget=3.0):
    """Best time of up to `repeats` calls; fewer once `budget` seconds are used."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_bytes(run):
    """Peak of what Python and NumPy allocate during one call."""
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def load_npz(stem):
    """Arrays of a real data set in the folder that SKLEARN_LLD_DATA names."""
    with np.load(Path(os.environ["SKLEARN_LLD_DATA"]) / f"{stem}.npz") as arrays:
        return dict(arrays)


def decaying_ages(n_samples, n_features, dtype=np.float64):
    """70 labels, and features whose variances fall as 1 / rank."""
    faces = make_ageing(n_samples // 10, 10, n_features, noise=2, random_state=1)
    return faces.data.astype(dtype), faces.target.clip(0, 69)


def report(name, value, *, detail=""):
    """Print one figure."""
    print(f"{name}: {value:.4g} {detail}".rstrip(), flush=True)
