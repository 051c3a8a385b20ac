"""Cross-validated label distributions, and gaps between predicted and true labels."""

from sklearn_lld.model_selection._distributions import cross_val_predict_distribution
from sklearn_lld.model_selection._gap import cross_val_gap

__all__ = ["cross_val_gap", "cross_val_predict_distribution"]
