"""Validation, blocks, folds and saved-model versions."""
