"""Measures of predicted labels and label distributions, and scorers for them."""

from sklearn_lld.metrics._distances import (
    canberra,
    chebyshev,
    clark,
    cosine,
    intersection,
    kl_divergence,
)
from sklearn_lld.metrics._ordinal import (
    cumulative_score,
    mae_by_range,
    ranked_probability_score,
)
from sklearn_lld.metrics._scorers import get_scorer, get_scorer_names

__all__ = [
    "canberra",
    "chebyshev",
    "clark",
    "cosine",
    "cumulative_score",
    "get_scorer",
    "get_scorer_names",
    "intersection",
    "kl_divergence",
    "mae_by_range",
    "ranked_probability_score",
]
