"""Labels that are known only as a range, an estimate, or several raters' guesses."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

UNCERTAIN_TYPES = ("range", "mean_std", "ratings")


def check_uncertain(y: Any, target_type: str) -> np.ndarray:
    """Return y as float64 columns, or name the first row that is impossible."""
    if hasattr(y, "isna"):  # NumPy knows no pd.NA.
        y = y.astype("Float64").to_numpy(np.float64, na_value=np.nan)
    y = check_array(y, dtype=np.float64, ensure_all_finite=False, ensure_2d=False)
    if y.ndim != 2 or (target_type != "ratings" and y.shape[1] != 2):
        columns = "raters" if target_type == "ratings" else 2
        raise ValueError(
            f"target_type={target_type!r} needs y of shape (n_samples, {columns}), got "
            f"{y.shape}."
        )
    if target_type == "range":
        faults = {
            "a missing end (NaN); write an open end as inf or -inf": np.isnan(y).any(1),
            "a low end above its high end": y[:, 0] > y[:, 1],
            "no finite end": np.isinf(y).all(axis=1),
        }
    elif target_type == "mean_std":
        faults = {
            "a missing (NaN) or infinite value": ~np.isfinite(y).all(axis=1),
            "a negative standard error": y[:, 1] < 0,
        }
    else:
        faults = {
            "no rating": np.isnan(y).all(axis=1),
            "an infinite rating": np.isinf(y).any(axis=1),
        }
    for fault, rows in faults.items():
        if rows.any():
            raise ValueError(f"Row {rows.argmax()} of y has {fault}.")
    return y


def label_bounds(y: Any, target_type: str) -> tuple[np.ndarray, np.ndarray]:
    """A range's ends, or the best single value twice; both of shape (n_samples,)."""
    y = check_uncertain(y, target_type)
    if target_type == "range":
        return y[:, 0], y[:, 1]
    best = y[:, 0] if target_type == "mean_std" else np.nanmean(y, axis=1)
    return best, best


def point_labels(y: np.ndarray, target_type: str) -> np.ndarray:
    """One number for each row of a checked y, to sort by or to start from."""
    if target_type not in UNCERTAIN_TYPES:
        return y if y.ndim == 1 else y @ np.arange(y.shape[1])
    low, high = label_bounds(y, target_type)
    return (
        np.where(np.isinf(low), high, low) + np.where(np.isinf(high), low, high)
    ) / 2
