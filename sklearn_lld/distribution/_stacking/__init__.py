"""Turn the out-of-fold predictions of regressors into distributions."""
