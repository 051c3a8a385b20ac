"""Predict with a stack that was saved in format 2, whose regressors were others.

This is that format's migration: its arrays stay as they are, and give the outputs that
they gave. Nothing here is used to fit.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._tables.encoding import PERIODS
from sklearn_lld._tables.frames import Column, Frame, Instants, as_cells
from sklearn_lld._tables.levels import level_name
from sklearn_lld._tables.schema import Reading
from sklearn_lld.distribution._stacking.learners.basis import flags, ramps, squash
from sklearn_lld.distribution._stacking.learners.trees import Trees

# The constants of that format, whatever today's fits use.
HEAD_START, TOP_BIN, MAIN_SIZE, COLUMN_SIZE, MAX_ROOT = 0.8, 247, 20, 0.1, 3
NUMBER = re.compile(r"\s*[-+]?(\d{1,99}\.?\d*|\.\d+)([eE][-+]?\d\d?)?\s*")


@dataclass(frozen=True)
class Version2State:
    """The `feature_map_` of such a stack."""

    arrays: dict

    def predict(
        self, X: Any, frame: Frame | None, of_members: np.ndarray, final: Any
    ) -> LabelDistributions:
        state, blend = self.arrays, self.arrays["blend"]
        if frame is None:
            scores = _to_scores(of_members, **state["scale"])
            predictions = scores.mean(axis=1).T
        else:
            numbers, codes = _encode(frame, state["encodings"])
            expanded = _expand(numbers, codes, state["basis"])
            each = [
                _predict_fold(fold, numbers, codes, expanded, state["basis"])
                for fold in state["folds"]
            ]
            predictions = np.mean(each, axis=0)
        location = predictions @ blend["weights"] + blend["intercept"]
        curves = ramps(location[:, None], blend["knots"][:-1], blend["knots"][1:])
        root, passed = np.ones(len(location)), predictions
        if frame is not None:
            root = np.c_[expanded, curves, root] @ state["spread"]
            passed = expanded[:, state["passed"]]
        precision = MAIN_SIZE / root.clip(1 / MAX_ROOT, MAX_ROOT) ** 2
        features = np.c_[precision * location, precision, curves, COLUMN_SIZE * passed]
        return LabelDistributions.from_estimator(final, features)


def _to_scores(
    y: np.ndarray,
    knots: np.ndarray,
    scores: np.ndarray,
    centre: float,
    spread: float,
    unit: float,
) -> np.ndarray:
    return (np.interp(y, knots, scores) + squash((y - centre) / spread)) / unit


def _encode(frame: Frame, encodings: list[dict]) -> tuple[np.ndarray, np.ndarray]:
    """A table's numbers, (n_rows, n_numbers), and codes, (n_rows, n_categories)."""
    numbers, codes = [], []
    # That format read a time by its own clock in pandas, and in UTC elsewhere.
    by_own_clock = frame.is_pandas
    for i, encoding in enumerate(encodings):
        column, name = frame.column(i), frame.names[i]
        if encoding["kind"] == "number":
            numbers += _scale([Reading().measures(column, name)], encoding)
        elif encoding["kind"] == "time":
            seconds = _seconds(column, name, by_own_clock)
            numbers += _scale([seconds, *(seconds % p for p in PERIODS)], encoding)
        else:
            cells = as_cells(column)
            texts = [level_name(cell) for cell in cells.values]
            # That format told all spellings apart.
            code = {level: k for k, level in enumerate(encoding["levels"], 1)}
            codes.append(np.array([code.get(text, 0) for text in texts])[cells.rows])
            if "scales" in encoding:
                spelt = [float(t) if NUMBER.fullmatch(t) else np.nan for t in texts]
                numbers += _scale([np.array(spelt)[cells.rows]], encoding)
            held = [set(re.findall(r"\w+", text.lower())) for text in texts]
            for word in encoding["words"]:
                numbers.append(np.array([word in own for own in held])[cells.rows])
    return (
        np.array(numbers, np.float32).reshape(-1, frame.n_rows).T,
        np.array(codes, np.intp).reshape(-1, frame.n_rows).T,
    )


def _seconds(column: Column, name: Any, by_own_clock: bool) -> np.ndarray:
    if isinstance(column, Instants):
        zone = column.zone if by_own_clock else None
        column = column._replace(zone=zone)
        return Reading("time", zone=zone).measures(column, name)
    cells = as_cells(column)
    times = [
        cell.replace(tzinfo=None) if isinstance(cell, datetime) else cell
        for cell in cells.values
    ]
    return Reading("time").measures(cells._replace(values=times), name)


def _scale(measurements: list[np.ndarray], encoding: dict) -> list[np.ndarray]:
    missing = np.isnan(measurements[0])
    scaled = [
        np.where(missing, 0, squash((values.astype(float) - centre) / spread))
        for values, (centre, spread) in zip(
            measurements, encoding["scales"], strict=True
        )
    ]
    return scaled + [missing] * encoding["flag_missing"]


def _expand(numbers: np.ndarray, codes: np.ndarray, basis: dict) -> np.ndarray:
    ramped = basis["columns"][numbers.shape[1] :][: len(basis["starts"])]
    curves = ramps(numbers[:, ramped], basis["starts"], basis["ends"])
    return np.hstack([numbers, curves, flags(codes, basis["n_levels"])])


def _predict_fold(
    model: dict,
    numbers: np.ndarray,
    codes: np.ndarray,
    expanded: np.ndarray,
    basis: dict,
) -> np.ndarray:
    """The additive, the smooth and the trees' predictions; shape (n_rows, 3)."""
    coef, n_levels = model["coef"], basis["n_levels"]
    index = len(coef) - n_levels[::-1].cumsum()[::-1] + codes - 1
    additive = expanded @ coef + model["intercept"]
    derived = np.c_[np.where(codes, coef[index], 0), additive].astype(np.float32)
    kernel, inputs = model["kernel"], np.c_[numbers, derived][:, model["smooth"]]
    angles = (inputs @ kernel["waves"].astype(float)).astype(np.float32)
    smooth = np.cos(angles + kernel["phases"]) @ kernel["coef"] + kernel["intercept"]
    all_edges = basis["edges"] + [np.arange(n + 1) for n in n_levels] + model["edges"]
    bins = [
        np.searchsorted(edges[:-1], values) * TOP_BIN // max(len(edges) - 1, 1)
        for values, edges in zip(
            [*numbers.T, *codes.T, *derived.T], all_edges, strict=True
        )
    ]
    rests = np.c_[smooth, Trees(**model["trees"]).predict(np.array(bins))]
    return np.c_[derived[:, -1], HEAD_START * derived[:, -1:] + rests]
