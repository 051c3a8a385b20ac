"""A table of distances or scores in place of embeddings."""

from typing import Any

import numpy as np

from sklearn_lld._identities.copies import distinct_rows
from sklearn_lld._identities.roles import Roles
from sklearn_lld._identities.sampling import some
from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld._utils.validation import check_numbers, unpack_rows
from sklearn_lld.capacity._gallery.matchers import Matcher, typical_size

# Whether, under each name, a higher value is a better match.
PRECOMPUTED = {"precomputed": False, "precomputed_similarity": True}
# Values that differ by this share of a typical one are equal in single precision.
ROUNDING = 1e-5


class Precomputed(Matcher):
    """Looks distances up. The "row" that it takes is one number, a place in the table.

    Parameters
    ----------
    X : array-like of shape (n, n), or (n_probes, n_enrolled) if the roles are given
        Probes down and templates across. A full table's diagonal may hold anything.
    roles : Roles
        Whose rows they are.
    higher_is_match : bool
        Whether X holds scores rather than distances.
    """

    def __init__(self, X: Any, roles: Roles, higher_is_match: bool) -> None:
        self.roles, self.higher_is_match = roles, higher_is_match
        self.table = _read_table(X, roles)
        self.is_full = len(self.table) == len(roles.ids)
        self.places = np.arange(len(roles.ids))
        if not self.is_full:
            for side in (roles.can_search, roles.can_enrol):
                self.places[side] = np.arange(side.sum())

        self.scale = 1.0
        lowest, highest = np.inf, -np.inf
        for rows in row_blocks(*self.table.shape):
            block = self._block(rows)
            usable = np.isfinite(block).sum(axis=1) == block.shape[1] - self.is_full
            if not usable.all():
                raise ValueError(
                    f"Row {rows.start + usable.argmin()} of X has NaN or infinity. "
                    "Give a failed comparison the worst value of the scale."
                )
            lowest = min(lowest, np.nanmin(block))
            highest = max(highest, np.nanmax(block))
        self.floor = self._perfect_match(lowest, ROUNDING * (highest - lowest))
        self.scale = typical_size(np.abs(self._block(slice(0, 1)) - self.floor))
        self._check_direction()

    def distances(self, probes: np.ndarray, enrolled: np.ndarray) -> np.ndarray:
        rows, columns = (side[:, 0].astype(np.intp) for side in (probes, enrolled))
        return self._look_up(rows[:, None], columns)

    def paired(self, probes: np.ndarray, templates: np.ndarray) -> np.ndarray:
        return self._look_up(
            *(side[:, 0].astype(np.intp) for side in (probes, templates))
        )

    def floors(self, probes: np.ndarray) -> np.ndarray:
        return np.full(len(probes), self.floor / self.scale)

    def combine(self, members: list[np.ndarray]) -> np.ndarray:
        if len(members) > 1:
            raise ValueError(
                "n_templates averages embeddings, which a precomputed metric lacks. "
                "Enrol the averages, and pass their scores with enrolled."
            )
        return members[0]

    def distinct(self) -> np.ndarray:
        """Mask, (n,), without rows that repeat the values of another."""
        keep = np.ones(len(self.places), dtype=bool)
        for side, values in self._sides():
            keep[side] = distinct_rows(values, self.roles.ids[side])
        return keep

    def keys(self) -> np.ndarray:
        """One number for each row, (n,), whatever the order of the table."""
        keys = np.empty(len(self.places))
        for side, values in self._sides():
            blocks = (
                np.sort(values[i].astype(np.float64)) for i in row_blocks(*values.shape)
            )
            weights = np.random.default_rng(0).random(values.shape[1])
            keys[side] = np.hstack([np.vecdot(block, weights) for block in blocks])
        return keys

    def _sides(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Masks of rows, and those rows' values against the other side."""
        if not self.is_full:
            return [
                (self.roles.can_search, self.table),
                (self.roles.can_enrol, self.table.T),
            ]
        table = self.table
        if not np.isfinite(table.diagonal()).all():
            table = table.copy()
            np.fill_diagonal(table, -self.floor if self.higher_is_match else self.floor)
        return [(np.ones(len(table), dtype=bool), table)]

    def _look_up(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        scale = -self.scale if self.higher_is_match else self.scale
        distances = self.table[rows, columns].astype(np.float64) / scale
        if self.is_full:
            distances[rows == columns] = self.floor / self.scale
        return distances

    def _block(self, rows: slice) -> np.ndarray:
        """Some rows as distances in the table's own units, with NaN on the diagonal."""
        block = self.table[rows].astype(np.float64) * (
            -1 if self.higher_is_match else 1
        )
        if self.is_full:
            np.fill_diagonal(block[:, rows], np.nan)
        return block

    def _perfect_match(self, lowest: float, tolerance: float) -> float:
        """The best distance of the scale, given the `lowest` between two rows."""
        if self.is_full:
            own = self.table.diagonal() * (-1.0 if self.higher_is_match else 1.0)
            if np.isfinite(own).all() and own.min() <= lowest + tolerance:
                return float(own.min())
        # Scales end at a round number: 0 for distances, and 1, 100 or so for scores.
        if lowest >= -tolerance:
            return 0.0
        return -(10.0 ** np.ceil(np.log10(-lowest - tolerance)))

    def _check_direction(self) -> None:
        """Refuse scores given as distances, and the reverse."""
        ids = self.roles.ids
        templates = np.flatnonzero(self.roles.can_enrol)
        probes = np.flatnonzero(self.roles.can_search & np.isin(ids, ids[templates]))
        probes = some(probes, 256)
        distances = self._look_up(self.places[probes, None], self.places[templates])
        mated = self.roles.are_mates(probes[:, None], templates)
        own = distances[np.arange(len(probes)), mated.argmax(axis=1), None]
        # Each probe votes on whether a mate is farther than most templates are. The
        # margin is four standard errors of a blind vote.
        votes = np.sign(np.sign(own - distances).sum(axis=1)) * mated.any(axis=1)
        if votes.sum() > 4 * np.sqrt(np.count_nonzero(votes)):
            other = next(k for k, v in PRECOMPUTED.items() if v != self.higher_is_match)
            raise ValueError(
                f"X is {'lower' if self.higher_is_match else 'higher'} within "
                f'identities than between them, so it needs metric="{other}".'
            )


def looks_precomputed(X: np.ndarray) -> bool:
    """Whether X is square, and symmetric or at its extremes on the diagonal."""
    if X.shape[0] != X.shape[1] or len(X) < 8 or X.min() == X.max():
        return False
    few, diagonal = X[:64, :64].astype(np.float64), X.diagonal()
    return bool(
        np.abs(few - few.T).max() <= ROUNDING * np.ptp(few)
        or (
            X.dtype != bool
            and any((diagonal == end(X, axis=1)).all() for end in (np.min, np.max))
        )
    )


def _read_table(X: Any, roles: Roles) -> np.ndarray:
    # A frame's gaps become NaN, which its diagonal may hold.
    values = X.astype(np.float64).to_numpy() if hasattr(X, "isna") else unpack_rows(X)
    table = check_numbers(values, input_name="X", ensure_all_finite=False)
    n = len(roles.ids)
    shapes = [(n, n)]
    if roles.enrolled is not None:
        shapes.append((int(roles.can_search.sum()), int(roles.can_enrol.sum())))
    if table.shape not in shapes:
        raise ValueError(
            f"With a precomputed metric, X needs shape {(n, n)}, a row and a column "
            "for each entry of y; or, with enrolled, a row for each probe and a "
            f"column for each enrolled row{f', {shapes[-1]}' * (len(shapes) - 1)}. "
            f"Got {table.shape}."
        )
    return table
