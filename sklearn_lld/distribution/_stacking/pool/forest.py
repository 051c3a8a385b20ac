"""The labels of the training rows that share a row's leaves in a random forest.

It assumes no shape, and so suits labels that take one of a few values, by case.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.grid import Grid
from sklearn_lld._tables.encoding import Table
from sklearn_lld.distribution._stacking.learners.basis import squash
from sklearn_lld.distribution._stacking.learners.ensemble import TrainingSet

# A forest's size and time grow with its rows; beyond these the other parts catch up.
MAX_ROWS = 5000
LEAF_ROWS = 2


@dataclass(frozen=True)
class ForestPart:
    """Trees as plain arrays, with the nodes of all of them in one row.

    Attributes
    ----------
    numbers : ndarray
        The numbers of the table that it reads, beside the codes.
    roots : ndarray of shape (n_trees,)
    columns, thresholds : ndarray of shape (n_nodes,)
    children : ndarray of shape (n_nodes, 2)
        Where a row goes if at most the threshold, and if above. A leaf leads to itself.
    leaf_mass : tuple of ndarray
        The data, indices and pointers of a CSR matrix of shape (n_nodes, n_labels).
    labels, cells : ndarray
        The grid.
    """

    numbers: np.ndarray
    roots: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    leaf_mass: tuple
    labels: np.ndarray
    cells: np.ndarray

    @classmethod
    def fit(
        cls,
        data: TrainingSet,
        scores: np.ndarray,
        numbers: np.ndarray,
        grid: Grid,
        n_trees: int,
        rng: np.random.Generator,
    ) -> Self:
        """Grow the trees on `scores`, and fill their leaves with the labels."""
        some = slice(None, None, 1 + len(scores) // MAX_ROWS)
        table, y, counts, _ = data.take(some)
        X = _inputs(table, numbers)
        # One estimator grows them in turn, at half the overhead of a forest of them.
        grower = ExtraTreeRegressor(
            min_samples_leaf=LEAF_ROWS,
            random_state=np.random.RandomState(rng.integers(2**31)),
        )
        with config_context(skip_parameter_validation=True):
            trees = [
                grower.fit(X, scores[some], counts, check_input=False).tree_
                for _ in range(n_trees)
            ]
        *roots, n_nodes = np.cumsum([0, *(tree.node_count for tree in trees)])
        columns = np.concatenate([tree.feature for tree in trees])
        children = np.concatenate(
            [
                root + np.c_[tree.children_left, tree.children_right]
                for tree, root in zip(trees, roots, strict=True)
            ]
        )
        children[columns < 0] = np.flatnonzero(columns < 0)[:, None]

        leaves = np.concatenate([tree.apply(X) for tree in trees]) + np.repeat(
            roots, len(X)
        )
        counts, cells = np.tile(counts, n_trees), np.tile(grid.locate(y), n_trees)
        shares = counts / np.bincount(leaves, counts)[leaves] / n_trees
        mass = sparse.csr_array((shares, (leaves, cells)), (n_nodes, len(grid.labels)))
        return cls(
            numbers,
            np.array(roots),
            columns.clip(0).astype(np.int16),
            np.concatenate([tree.threshold for tree in trees]),
            children.astype(np.int32),
            (mass.data, mass.indices, mass.indptr),
            grid.labels,
            grid.cells,
        )

    def predict(self, table: Table) -> LabelDistributions:
        X, n_trees = _inputs(table, self.numbers), len(self.roots)
        nodes = np.tile(self.roots, len(X))
        moving = np.arange(len(nodes))
        while len(moving):
            here = nodes[moving]
            values = X.take(moving // n_trees * X.shape[1] + self.columns[here])
            nodes[moving] = self.children.take(
                2 * here + (values > self.thresholds[here])
            )
            moving = moving[nodes[moving] != here]
        starts, n_nodes = n_trees * np.arange(len(X) + 1), len(self.columns)
        reached = sparse.csr_array(
            (np.ones(len(nodes)), nodes, starts), (len(X), n_nodes)
        )
        mass = reached @ sparse.csr_array(self.leaf_mass, (n_nodes, len(self.labels)))
        return LabelDistributions(mass.toarray(), self.labels, self.cells)


def _inputs(table: Table, numbers: np.ndarray) -> np.ndarray:
    both = squash(table.numbers[:, numbers]), table.codes
    return np.ascontiguousarray(np.hstack(both, dtype=np.float32))
