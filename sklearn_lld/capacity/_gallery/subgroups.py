"""Parts of the population whose rates are reported at one shared threshold."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sklearn_lld._identities.roles import read_column


class Subgroups(NamedTuple):
    """The subgroup of each of n rows."""

    names: list  # sorted, as the user knows them
    codes: np.ndarray  # (n,), indices into `names`


def read_subgroups(subgroups: ArrayLike | None, n_rows: int) -> Subgroups | None:
    """Check the user's `subgroups`."""
    if subgroups is None:
        return None
    names, codes = read_column(subgroups, "subgroups", n_rows)
    return Subgroups(names.tolist(), codes)
