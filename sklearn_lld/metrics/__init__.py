"""Measures of predicted labels and label distributions, and scorers for them."""

from sklearn_lld.metrics._distances import (
    canberra,
    chebyshev,
    clark,
    cosine,
    intersection,
    kl_divergence,
)
from sklearn_lld.metrics._intervals import (
    coverage_by_range,
    interval_coverage,
    interval_width,
)
from sklearn_lld.metrics._ordinal import (
    crps,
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
    "coverage_by_range",
    "crps",
    "cumulative_score",
    "get_scorer",
    "get_scorer_names",
    "intersection",
    "interval_coverage",
    "interval_width",
    "kl_divergence",
    "mae_by_range",
    "ranked_probability_score",
]
