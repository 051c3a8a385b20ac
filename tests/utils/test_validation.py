import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_array_equal

from sklearn_lld._utils.validation import check_numbers, encode_ids

ROWS = np.arange(12.0).reshape(4, 3)
PAIRS = [("b", 1), ("a", 2), ("b", 1), ("a", 1)]


@pytest.mark.parametrize(
    "rows",
    [
        torch.tensor(ROWS, dtype=torch.bfloat16),
        torch.tensor(ROWS, requires_grad=True),
        pd.Series(list(ROWS)),
        pd.Series(ROWS.tolist()).to_frame("embedding"),
        pl.Series(ROWS.tolist()),
    ],
)
def test_containers_of_embeddings_are_unpacked(rows):
    assert_array_equal(check_numbers(rows, input_name="X"), ROWS)


@pytest.mark.parametrize("form", [list, pd.Series, pd.MultiIndex.from_tuples])
def test_ids_can_be_tuples(form):
    names, codes = encode_ids(form(PAIRS), "groups")
    assert list(names) == sorted(set(PAIRS))
    assert list(names[codes]) == PAIRS


@pytest.mark.parametrize("last", [("a",), "a", ("a", None)])
def test_broken_tuples_are_refused(last):
    with pytest.raises(ValueError, match="groups"):
        encode_ids([*PAIRS, last], "groups")
