"""A file's other columns, left in X, are pointed out."""

import numpy as np
import pytest

from sklearn_lld.capacity import identification_curve
from sklearn_lld.datasets import make_identities

PEOPLE = make_identities(40, 3, 8, random_state=0)


@pytest.mark.parametrize(
    ("column", "message"),
    [(1000 + 7 * PEOPLE.target, "identities"), (np.arange(120) % 60, "row numbers")],
)
def test_a_key_among_the_columns_is_named(column, message):
    with pytest.warns(UserWarning, match=f"Column 8 of X .* {message}"):
        identification_curve(np.c_[PEOPLE.data, column], PEOPLE.target, 10)


def test_a_column_of_small_whole_numbers_is_no_key():
    X = np.c_[PEOPLE.data, PEOPLE.target % 2]
    assert identification_curve(X, PEOPLE.target, 10).accuracy > 0.5
