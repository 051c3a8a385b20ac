"""The default regressors. A fitted one is a dict of arrays."""
