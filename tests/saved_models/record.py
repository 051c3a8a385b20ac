"""Fit small models on generated data, and save them with their outputs.

Run it with the name of a new folder when what a fitted model holds changes. Folders
that exist are never rewritten: they stand for the models that users have saved.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

import sklearn_lld as lld
from sklearn_lld.datasets import make_ageing, make_identities


def cases():
    """Yield a name, a fitted model, new rows, and the methods to call on them."""
    faces = make_ageing(12, 8, 4, random_state=0)
    X, y, new = faces.data[5:], faces.target[5:], faces.data[:5]
    methods = ["predict", "predict_distribution", "predict_interval"]
    encoder = lld.LabelDistributionTransformer(l=3).fit(y)
    yield "transformer", encoder, faces.target[:5], ["transform"]
    yield "regressor", lld.IISLLDRegressor(balance=0.5).fit(X, y), new, methods
    yield "iis", lld.IISLLDRegressor(solver="iis").fit(X, y), new, methods
    soft = encoder.transform(y)
    yield "ready_made", lld.IISLLDRegressor().fit(X, soft), new, methods
    yield (
        "search",
        lld.IISLLDRegressorCV().fit(X, y, groups=faces.groups[5:]),
        new,
        methods,
    )

    people = make_identities(80, 4, 4, random_state=0)
    X, y, new = people.data[4:], people.target[4:].astype(str), people.data[:4]
    small = {"hidden_layer_sizes": (8,), "max_iter": 60, "random_state": 0}
    capacity = lld.GaussianCapacityEstimator(n_resamples=5, random_state=0)
    yield "capacity", capacity.fit(X, y), new, ["predict"]
    methods = ["log10_capacity", "log10_capacity_interval"]
    yield "bound", capacity, np.array([1e-2, 1e-4]), methods
    yield "projector", lld.MDSProjector(**small).fit(X), new, ["transform"]
    methods = ["predict", "predict_uncertainty", "transform"]
    yield "student", lld.UncertaintyStudent(**small).fit(X, y), new, methods
    images = people.data.reshape(-1, 1, 2, 2)
    student = lld.UncertaintyStudent(**small).fit(images[4:], X[:, :2])
    yield "image_student", student, images[:4], methods


def record(folder):
    folder.mkdir()
    for name, model, rows, methods in cases():
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(model, protocol=5))
        calls = {method: getattr(model, method)(rows) for method in methods}
        np.savez(folder / f"{name}.npz", rows=rows, **calls)


if __name__ == "__main__":
    record(Path(__file__).parent / sys.argv[1])
