"""Label distribution learning and embedding capacity, for scikit-learn."""

__version__ = "0.1.0"
