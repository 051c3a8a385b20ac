"""The two-covariance Gaussian model: its bound and its matcher."""
