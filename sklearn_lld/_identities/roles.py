"""Whose each row is, and which rows may meet."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sklearn_lld._utils.validation import check_numbers, encode_ids


class Roles(NamedTuple):
    """What the user said of each of n rows; None where they said nothing."""

    names: np.ndarray  # (n_identities,), as the user knows them
    ids: np.ndarray  # (n,), indices into `names`
    enrolled: np.ndarray | None = None  # (n,), booleans
    occasions: np.ndarray | None = None  # (n,), codes that no two identities share

    @property
    def can_search(self) -> np.ndarray:
        """Mask of the rows that may be probes, (n,)."""
        return np.ones(len(self.ids), bool) if self.enrolled is None else ~self.enrolled

    @property
    def can_enrol(self) -> np.ndarray:
        """Mask of the rows that may be templates, (n,)."""
        return np.ones(len(self.ids), bool) if self.enrolled is None else self.enrolled

    @property
    def observations(self) -> np.ndarray:
        """A code, (n,), that rows share if they count as one observation."""
        return np.arange(len(self.ids)) if self.occasions is None else self.occasions

    def are_mates(self, probes: np.ndarray, templates: np.ndarray) -> np.ndarray:
        """Whether rows may be probe and mate; the two arrays of numbers broadcast."""
        mated = self.ids[probes] == self.ids[templates]
        if self.enrolled is not None:
            mated &= self.enrolled[templates] & ~self.enrolled[probes]
        if self.occasions is None:
            return mated & (probes != templates)
        return mated & (self.occasions[probes] != self.occasions[templates])

    def name_of(self, identity: int) -> Any:
        """An identity's name as a plain Python value."""
        return self.names[identity : identity + 1].tolist()[0]


def read_roles(
    y: ArrayLike, enrolled: ArrayLike | None = None, occasions: ArrayLike | None = None
) -> Roles:
    """Check the user's identities, `enrolled` and `occasions`."""
    names, ids = encode_ids(y, "y")
    flags = codes = None
    if enrolled is not None:
        flags = _read_enrolled(enrolled, len(ids))
    if occasions is not None:
        within = read_column(occasions, "occasions", len(ids))[1]
        codes = np.unique(ids * len(ids) + within, return_inverse=True)[1]
    return Roles(names, ids, flags, codes)


def read_column(values: Any, name: str, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of an argument with one entry a row, and each row's index."""
    if not np.iterable(values) or isinstance(values, str):
        raise ValueError(f"{name} must have one entry for each row, got {values!r}.")
    distinct, codes = encode_ids(values, name)
    _check_length(codes, name, n_rows)
    return distinct, codes


def _read_enrolled(enrolled: ArrayLike, n_rows: int) -> np.ndarray:
    expected = "enrolled must hold one boolean for each row, True for the templates"
    try:
        values = check_numbers(
            enrolled, ensure_2d=False, dtype=np.float64, input_name="enrolled"
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{expected}: {error}") from error
    if values.size != len(values) or not np.isin(values, (0, 1)).all():
        raise ValueError(f"{expected}; got {enrolled!r}.")
    _check_length(values, "enrolled", n_rows)
    if not np.ptp(values):
        raise ValueError(
            f"enrolled is {bool(values.flat[0])} for every row, but a search needs "
            "templates (True) and probes (False)."
        )
    return values.ravel() == 1


def _check_length(values: np.ndarray, name: str, n_rows: int) -> None:
    if len(values) != n_rows:
        raise ValueError(f"{name} has {len(values)} entries, but y has {n_rows}.")
