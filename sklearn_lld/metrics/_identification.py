"""A model's score in the gallery that it is to be deployed in."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sklearn_lld._identities.roles import read_roles
from sklearn_lld._utils.unwrap import final_model
from sklearn_lld.capacity import identification_curve


def identification_accuracy(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    gallery_size: Any = None,
    worst_subgroup: bool = False,
    **options: Any,
) -> float:
    """Match by the estimator's `score_pairs`, or else on its transformed rows."""
    if sample_weight is not None and np.ptp(np.asarray(sample_weight)):
        raise ValueError(
            "identification_accuracy weighs all identities equally, so it takes no "
            "sample_weight."
        )
    if worst_subgroup and options.get("subgroups") is None:
        raise ValueError("worst_subgroup=True needs subgroups, by metadata routing.")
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
    if gallery_size is None:
        roles = read_roles(y, options.get("enrolled"))
        gallery_size = len(np.unique(roles.ids[roles.can_enrol]))
    options.setdefault("n_resamples", 1)
    curve = identification_curve(X, y, gallery_size, **options)
    parts = curve.by_subgroup.values() if worst_subgroup else [curve]
    return float(np.nanmin([part.accuracy for part in parts]))
