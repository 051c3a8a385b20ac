"""What a fitted stack holds beside its estimators, and how it predicts with that."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._tables.encoding import Encoder, Table
from sklearn_lld._tables.frames import Frame
from sklearn_lld._tables.schema import Schema
from sklearn_lld._utils.blocks import hash_rows
from sklearn_lld.distribution._stacking.drift import LabelRange
from sklearn_lld.distribution._stacking.features import FeatureMap
from sklearn_lld.distribution._stacking.folds import fingerprints
from sklearn_lld.distribution._stacking.members import member_outputs
from sklearn_lld.distribution._stacking.pool.mixtures import mix_rows
from sklearn_lld.distribution._stacking.pool.pool import Pool
from sklearn_lld.distribution._stacking.recurring import Recurring
from sklearn_lld.distribution._stacking.table import TableRegressors


@dataclass(frozen=True)
class TableState:
    """From a raw table to the default regressors' outputs."""

    schema: Schema
    encoder: Encoder
    regressors: TableRegressors
    lowest: np.ndarray  # This and the next: of each number in training.
    highest: np.ndarray

    def is_outside(self, table: Table) -> np.ndarray:
        """Which rows have a number beyond those of the training rows."""
        return np.any((table.numbers < self.lowest) | (table.numbers > self.highest), 1)


@dataclass(frozen=True)
class StackState:
    """The `feature_map_` of a stack.

    Attributes
    ----------
    table : TableState or None
        None if the user gave the regressors.
    features : FeatureMap
    pool : Pool or None
        None if the final estimator alone makes the distributions.
    label_range : LabelRange or None
        None if predictions are free to leave it.
    recurring : Recurring or None
        None if no row is remembered.
    """

    table: TableState | None
    features: FeatureMap
    pool: Pool | None
    label_range: LabelRange | None
    recurring: Recurring | None

    def predict(
        self, X: Any, frame: Frame | None, of_members: np.ndarray, final: Any
    ) -> LabelDistributions:
        """The distributions of X, from its `frame` or else from `predict_members`."""
        scale, table = self.features.scale, None
        if self.table and frame:
            values = self.table.schema.convert(frame)
            table, rows, shares = self.table.encoder.encode_new(values)
            outputs = self.table.regressors.predict(table, scale)
        else:
            outputs = member_outputs(of_members, scale)
            rows, shares = (
                np.arange(len(outputs.columns)),
                np.ones(len(outputs.columns)),
            )
        features = self.features.apply(outputs)
        if self.label_range:
            both = outputs.predictions[:, 0], scale.to_scores(features.shift)
            straight, blended = (np.bincount(rows, shares * own) for own in both)
            is_new = self.table.is_outside(table) if self.table and table else rows >= 0
            self.label_range.check(straight, blended, np.bincount(rows, is_new) > 0)
        predicted = LabelDistributions.from_estimator(final, features.of_label)
        if self.pool:
            predicted = self.pool.predict(features, predicted, table)
        if self.recurring:
            hashes = table.hashes() if table else hash_rows(fingerprints(X)[0])
            predicted = self.recurring.add_to(predicted, hashes)
        return mix_rows(predicted, rows, shares)
