"""Input checks that all estimators share."""

import reprlib
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from numbers import Real
from typing import Any, TypeVar, cast

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array, check_random_state, check_scalar, column_or_1d
from sklearn.utils.validation import validate_data

Fit = TypeVar("Fit", bound=Callable[..., Any])


def atomic_fit(fit: Fit) -> Fit:
    """Make a `fit` that fails or is interrupted leave its estimator as it was.

    `fit` must rebind attributes, not change their values in place.
    """

    @wraps(fit)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Fit, wrapper)


def check_real(
    value: Any,
    name: str,
    low: float | None = None,
    high: float | None = None,
    closed: str = "both",
) -> float:
    """Return a finite number within bounds; `check_scalar` alone lets NaN through.

    `closed` says which bounds are allowed: "both", "left", "right" or "neither".
    """
    check_scalar(
        value,
        name,
        Real,
        min_val=-np.inf if low is None else low,
        max_val=np.inf if high is None else high,
        include_boundaries=closed,
    )
    if not np.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}.")
    return float(value)


def check_option(value: Any, name: str, options: tuple[str, ...]) -> None:
    """Refuse a string parameter that is not among its options."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {options}, got {value!r}.")


def private_rng(random_state: Any) -> np.random.Generator:
    """Return a generator that `random_state` seeds; None spares the global one."""
    if random_state is None:
        return np.random.default_rng()
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def check_numbers(values: Any, *, input_name: str, **options: Any) -> np.ndarray:
    """`check_array`, which also sees every kind of missing value in pandas."""
    if getattr(getattr(values, "dtype", None), "kind", None) in ("m", "M"):
        raise TypeError(
            f"{input_name} holds dates or durations; convert it to numbers, in the "
            "unit that you mean."
        )
    _refuse_missing(values, input_name)
    return check_array(unpack_rows(values), input_name=input_name, **options)


def check_extended_numbers(
    values: Any, *, input_name: str, **options: Any
) -> np.ndarray:
    """`check_numbers` as float64, with infinities allowed but not NaN."""
    numbers = check_numbers(
        values,
        input_name=input_name,
        dtype=np.float64,
        ensure_all_finite=False,
        **options,
    )
    if np.isnan(numbers).any():
        raise ValueError(f"Input {input_name} contains NaN.")
    return numbers


def check_features(
    estimator: Any, X: Any, *, reset: bool = True, **options: Any
) -> Any:
    """`validate_data`, which also sees any frame's names and pandas' missing values."""
    _refuse_missing(X, "X")
    X = unpack_rows(X)
    if _arrow_names(X) is None:
        return validate_data(estimator, X, reset=reset, **options)
    check_column_names(estimator, X, reset=reset)
    return check_array(X, input_name="X", estimator=estimator, **options)


def check_column_names(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record `n_features_in_` and `feature_names_in_`, or hold X to them."""
    X = unpack_rows(X)
    if (names := _arrow_names(X)) is None:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    elif reset:
        estimator.feature_names_in_ = np.array(names, dtype=object)
        estimator.n_features_in_ = len(names)
    elif names != (fitted := list(getattr(estimator, "feature_names_in_", names))):
        raise ValueError(
            "The feature names should match those that were passed during fit, in the "
            f"same order. Expected {reprlib.repr(fitted)}, got {reprlib.repr(names)}."
        )
    elif len(names) != getattr(estimator, "n_features_in_", len(names)):
        raise ValueError(
            f"X has {len(names)} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )


def column_names(table: Any) -> list:
    """The names in any kind of frame; empty for an array."""
    return _arrow_names(table) or list(getattr(table, "columns", ()))


def _arrow_names(X: Any) -> list[str] | None:
    """The names in a polars or Arrow table, which scikit-learn misses before 1.9."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and not frame.implementation.is_pandas_like():
        return frame.columns
    return None


def unpack_rows(X: Any) -> Any:
    """Turn a torch tensor, or a column of arrays, into an array; leave all else."""
    if hasattr(X, "requires_grad"):
        X = X.detach().cpu()
        # NumPy has no bfloat16; single precision holds it exactly.
        return (X.float() if X.is_floating_point() and X.itemsize < 4 else X).numpy()
    shape = getattr(X, "shape", None)
    if shape and shape[0] and shape[1:] in [(), (1,)] and not sparse.issparse(X):
        cells = np.asarray(X)
        if cells.dtype == object and np.ndim(cells.flat[0]):
            return np.array([unpack_rows(row) for row in cells.flat])
    return X


def _refuse_missing(values: Any, name: str) -> None:
    # Converting a frame of integer categories would turn a NaN into a huge number.
    if hasattr(values, "isna") and np.asarray(values.isna()).any():
        raise ValueError(f"Input {name} contains NaN or another missing value.")


def check_weights(sample_weight: ArrayLike | None, n_samples: int) -> np.ndarray:
    """Return non-negative float64 weights of shape (n_samples,); ones for None."""
    if sample_weight is None:
        return np.ones(n_samples)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_samples, sample_weight)
    weights = check_numbers(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (n_samples,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, expected ({n_samples},)."
        )
    if not weights.any():
        raise ValueError("sample_weight is zero for every row.")
    return weights


def check_distributions(rows: ArrayLike, name: str) -> np.ndarray:
    """Return non-negative rows of shape (n_samples, n_labels), scaled to sum to 1."""
    mass = check_numbers(
        rows, dtype=np.float64, ensure_non_negative=True, input_name=name
    )
    totals = mass.sum(axis=1, keepdims=True)
    if not totals.all():
        raise ValueError(
            f"Row {totals.argmin()} of {name} is all zero, so it is no distribution."
        )
    return mass / totals


def check_vector(values: ArrayLike, name: str) -> np.ndarray:
    """Return finite float64 values of shape (n,), given that or (n, 1)."""
    return column_or_1d(
        check_numbers(values, ensure_2d=False, dtype=np.float64, input_name=name)
    )


def check_target(y: ArrayLike, name: str) -> np.ndarray:
    """Return labels of shape (n_samples,) or, for several columns, distributions."""
    values = check_numbers(y, ensure_2d=False, dtype=np.float64, input_name=name)
    if values.ndim == 2 and values.shape[1] > 1:
        return check_distributions(values, name)
    return column_or_1d(values, warn=True)


def encode_ids(ids: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct ids and each row's index into them.

    Integers and their string forms sort differently, so no result may depend on the
    order of the distinct ids.
    """
    if isinstance(next(iter(ids), None) if np.iterable(ids) else None, tuple):
        return _encode_tuples(list(ids), name)
    # NumPy would turn a NaN in a list of strings into the valid id "nan".
    dtype = object if isinstance(ids, list | tuple) else None
    values = np.asarray(unpack_rows(ids), dtype=dtype)
    if values.dtype == object:
        values = _unbox(values, name)
    if values.dtype.kind in "fmM" and not np.isfinite(values).all():
        raise ValueError(f"{name} contains missing values (NaN) or infinity.")
    return np.unique(column_or_1d(values, warn=True), return_inverse=True)


def _encode_tuples(ids: list, name: str) -> tuple[np.ndarray, np.ndarray]:
    """`encode_ids` for ids of several parts, such as (site, person)."""
    if not all(isinstance(id_, tuple) and len(id_) == len(ids[0]) for id_ in ids):
        raise ValueError(f"{name} holds tuples, so all must be tuples of one length.")
    parts = [encode_ids(list(part), name)[1] for part in zip(*ids, strict=True)]
    _, first, codes = np.unique(parts, axis=1, return_index=True, return_inverse=True)
    return np.fromiter(ids, object, len(ids))[first], codes.ravel()


def _unbox(values: np.ndarray, name: str) -> np.ndarray:
    """Turn an object array of ids into one of numbers or of strings, if it is that."""
    kinds = set(map(type, values.flat))
    if all(issubclass(kind, str) for kind in kinds):
        return values.astype(str)
    if all(issubclass(kind, Real | np.bool_) for kind in kinds):
        return np.array(values.tolist())
    # Other values that can be sorted, such as the intervals that pandas' `cut` makes.
    with suppress(TypeError):
        if len(kinds) == 1 and np.all(values <= values):
            return values
    found = ", ".join(sorted(kind.__name__ for kind in kinds))
    raise ValueError(
        f"{name} contains missing values or mixed types ({found}); "
        "it must be all strings or all numbers."
    )
