"""A model's score in the gallery that it is to be deployed in."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sklearn_lld._utils.unwrap import final_model
from sklearn_lld._utils.validation import encode_ids
from sklearn_lld.capacity import identification_curve


def identification_accuracy(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    gallery_size: Any = None,
    **options: Any,
) -> float:
    """Match by the estimator's `score_pairs`, or else on its transformed rows."""
    if sample_weight is not None and np.ptp(np.asarray(sample_weight)):
        raise ValueError(
            "identification_accuracy weighs all identities equally, so it takes no "
            "sample_weight."
        )
    if np.ndim(gallery_size):
        raise ValueError(f"gallery_size must be one number, got {gallery_size!r}.")
    if hasattr(final_model(estimator), "score_pairs") and "metric" not in options:
        options["metric"] = estimator
    elif hasattr(estimator, "transform"):
        X = estimator.transform(X)
    else:
        raise TypeError(
            "identification_accuracy needs a transformer or, if no metric is given, a "
            f"model that ends in score_pairs; got {type(estimator).__name__}."
        )
    size = len(encode_ids(y, "y")[0]) if gallery_size is None else gallery_size
    options.setdefault("n_resamples", 1)
    return float(identification_curve(X, y, size, **options).accuracy[0])
