"""Real and generated data for both jobs."""

from sklearn_lld.datasets._ageing import make_ageing
from sklearn_lld.datasets._fgnet import fetch_fgnet
from sklearn_lld.datasets._identities import make_identities

__all__ = ["fetch_fgnet", "make_ageing", "make_identities"]
