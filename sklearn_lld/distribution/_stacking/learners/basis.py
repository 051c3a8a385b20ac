"""Describe an encoded table's columns as curves, and as bins."""

import numpy as np

# Enough ramps for a curve with two bends; the trees supply finer detail.
N_RAMPS = 6
# Wide tables get fewer: no more in all than rows, or than is quick to solve.
MAX_RAMPS = 600
# The highest bin. Trees merge bins by eights from a random start, within one byte.
TOP_BIN = 247


def learn_basis(table: np.ndarray, n_levels: list[int]) -> dict:
    """Each number as it is, ramps between its quantiles, and a flag for each level."""
    n_numbers = table.shape[1] - len(n_levels)
    edges = [learn_edges(column) for column in table.T[:n_numbers]]
    n_curved = sum(len(own) > 2 for own in edges)
    n_ramps = min(N_RAMPS, min(MAX_RAMPS, len(table)) // max(n_curved, 1))
    knots = [
        learn_knots(column, n_ramps) if len(own) > 2 and n_ramps > 1 else column[:0]
        for column, own in zip(table.T, edges, strict=False)
    ]
    none = np.zeros(0, np.float32)
    ramp_columns = np.repeat(np.arange(n_numbers), [len(own[1:]) for own in knots])
    level_columns = np.repeat(np.arange(n_numbers, table.shape[1]), n_levels)
    return {
        "edges": edges,
        "n_levels": np.array(n_levels, np.intp),
        "starts": np.concatenate([none, *(own[:-1] for own in knots)]),
        "ends": np.concatenate([none, *(own[1:] for own in knots)]),
        "columns": np.r_[np.arange(n_numbers), ramp_columns, level_columns],
    }


def expand(table: np.ndarray, basis: dict) -> np.ndarray:
    """The basis functions of each row, of which `basis["columns"]` gives the source."""
    n_numbers, n_levels = len(basis["edges"]), basis["n_levels"]
    first_flag = n_numbers + len(basis["starts"])
    # The last column takes the flags of unknown levels, and is dropped.
    expanded = np.zeros((len(table), len(basis["columns"]) + 1), np.float32)
    expanded[:, :n_numbers] = table[:, :n_numbers]
    expanded[:, n_numbers:first_flag] = ramps(
        table[:, basis["columns"][n_numbers:first_flag]], basis["starts"], basis["ends"]
    )
    codes = table[:, n_numbers:].astype(np.intp)
    flags = np.where(codes, first_flag + n_levels.cumsum() - n_levels + codes - 1, -1)
    np.put_along_axis(expanded, flags, 1, axis=1)
    return expanded[:, :-1]


def bin_table(table: np.ndarray, basis: dict) -> np.ndarray:
    """Bins of the numbers, and of the levels by frequency; (n_columns, n_rows)."""
    codes = [np.arange(n + 1) for n in basis["n_levels"]]
    return np.array(list(map(to_bins, table.T, basis["edges"] + codes)))


def learn_knots(values: np.ndarray, n_ramps: int) -> np.ndarray:
    """Distinct quantiles, the outer ones just inside the range."""
    places = np.linspace(0.005, 0.995, n_ramps + 1) * len(values)
    return np.unique(np.sort(values)[places.astype(int)])


def ramps(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Rise from 0 to 1 between each start and end."""
    return np.clip((values - starts) / (ends - starts), 0, 1)


def learn_edges(values: np.ndarray) -> np.ndarray:
    """The highest value of each bin, for bins of about equal counts."""
    places = np.arange(1, TOP_BIN + 1) * len(values) // (TOP_BIN + 1)
    return np.unique(np.sort(values)[np.r_[places, -1]])


def to_bins(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Bins spread from 0 to `TOP_BIN`, so that a few of them are never merged."""
    index = np.searchsorted(edges[:-1], values)
    return (index * TOP_BIN // max(len(edges) - 1, 1)).astype(np.uint8)
