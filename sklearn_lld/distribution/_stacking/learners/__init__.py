"""The default regressors."""
