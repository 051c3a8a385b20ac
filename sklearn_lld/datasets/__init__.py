"""Real and generated data for both jobs."""

from sklearn_lld.datasets._identities import make_identities

__all__ = ["make_identities"]
