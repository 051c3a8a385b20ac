"""Fit small models on generated data, and save them with their outputs.

Run it with the name of a new folder when what a fitted model holds changes. Folders
that exist are never rewritten: they stand for the models that users have saved.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
from scipy import sparse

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

    rain = np.maximum(y + X[:, 0] - 8, 0)
    encoder = lld.LabelDistributionTransformer().fit(rain)
    yield "uneven_transformer", encoder, rain[:5], ["transform"]
    padded = sparse.csr_array(np.c_[X * [1, 1, 1, 1e6], 0 * y])
    regressor = lld.IISLLDRegressor().fit(padded, rain)
    yield "uneven", regressor, padded[:5].toarray(), methods
    ratings = np.c_[y + X[:, 0], y - X[:, 1]]
    yield (
        "ratings",
        lld.IISLLDRegressor(target_type="ratings").fit(X, ratings),
        new,
        methods,
    )
    towns = np.array(["Ayr", "Ely", "Rye"])[faces.target % 3]
    table = np.c_[faces.data.round(3).astype(str), towns]
    stack = lld.StackingLLDRegressor(cv=2, random_state=0).fit(table[5:], rain)
    yield "stack", stack, table[:5], methods
    yield from more_stacks(methods)
    times = np.c_[y, np.where(y > 25, np.inf, y)].clip([0, 0], [25, np.inf])
    censored = lld.IISLLDRegressor(target_type="range").fit(X, times)
    yield "censored", censored, new, methods
    levels = np.array(["young", "adult", "old"])
    classifier = lld.OrdinalLLDClassifier(levels=list(levels), random_state=0)
    classifier.fit(X, levels[np.digitize(y, [10, 25])])
    yield "classifier", classifier, new, [*methods, "predict_proba"]

    people = make_identities(80, 4, 4, tail_dof=3, random_state=0)
    X, y, new = people.data[4:], people.target[4:].astype(str), people.data[:4]
    small = {"hidden_layer_sizes": (8,), "max_iter": 60, "random_state": 0}
    capacity = lld.GaussianCapacityEstimator(n_resamples=5, random_state=0)
    yield "capacity", capacity.fit(X, y), new, ["predict", "score_matrix"]
    methods = ["log10_capacity", "log10_capacity_interval"]
    yield "bound", capacity, np.array([1e-2, 1e-4]), methods
    noisy = np.stack([people.data, np.abs(people.data[::-1])], axis=-1)
    matcher = lld.GaussianCapacityEstimator().fit(noisy[4:], y)
    yield "variances", matcher, noisy[:4], ["predict", "score_matrix"]
    wide = make_identities(6, 4, 600, random_state=0).data
    projector = lld.MDSProjector(**small).fit(wide[4:])
    yield "wide_projector", projector, wide[:4], ["transform"]
    yield "projector", lld.MDSProjector(**small).fit(X), new, ["transform"]
    methods = ["predict", "predict_uncertainty", "transform"]
    yield "student", lld.UncertaintyStudent(**small).fit(X, y), new, methods
    images = people.data.reshape(-1, 1, 2, 2)
    student = lld.UncertaintyStudent(**small).fit(images[4:], X[:, :2])
    yield "image_student", student, images[:4], methods


def more_stacks(methods):
    """Stacks that between them hold every part that one can."""
    rng, days = np.random.default_rng(0), np.arange(120)
    dates = (np.datetime64("2024-01-01") + days).astype(str)
    sales = np.exp(days / 50 + rng.normal(0, 0.02, 120))
    table = np.c_[dates, [f"${value:,.2f}" for value in 1000 * np.roll(sales, 1)]][1:]
    forward = [(days[:60], days[60:85]), (days[:85], days[85:114])]
    stack = lld.StackingLLDRegressor(cv=forward, random_state=0)
    yield "time_stack", stack.fit(table[:-5], sales[1:-5]), table[-5:], methods

    # A label that is nearly a sum, with one row that comes many times.
    X = np.r_[rng.lognormal(0, 1.5, (80, 2)), np.zeros((60, 2))]
    y = X.sum(axis=1) * np.exp(rng.normal(0, 1e-4, 140))
    stack = lld.StackingLLDRegressor(cv=2, random_state=0).fit(X[2:], y[2:])
    yield "sharp_stack", stack, np.r_[X[:2], [[0, 0], [np.nan, 1]]], methods

    # A mean of zero everywhere leaves the spread to the pool's other parts.
    X = rng.integers(2, size=(200, 2)) + rng.normal(0, 0.01, (200, 2))
    y = rng.choice([-1, 1], 200) * (1 + X.round().sum(axis=1))
    stack = lld.StackingLLDRegressor(cv=2, random_state=0).fit(X[5:], y[5:])
    yield "pooled_stack", stack, X[:5], methods
    faces = make_ageing(20, 5, 30, random_state=0)
    stack = lld.StackingLLDRegressor(cv=2, random_state=0)
    X = np.c_[faces.data, faces.groups]
    stack.fit(X[5:], faces.target[5:], groups=faces.groups[5:])
    yield "embedding_stack", stack, X[3:8], methods


def call(model, method, rows):
    arguments = (rows, rows[::-1]) if method == "score_matrix" else (rows,)
    return np.asarray(getattr(model, method)(*arguments))


def record(folder):
    folder.mkdir()
    for name, model, rows, methods in cases():
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(model, protocol=5))
        calls = {method: call(model, method, rows) for method in methods}
        np.savez(folder / f"{name}.npz", rows=rows, **calls)


if __name__ == "__main__":
    record(Path(__file__).parent / sys.argv[1])
