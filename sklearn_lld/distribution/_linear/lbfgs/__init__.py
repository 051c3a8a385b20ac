"""Preconditioned L-BFGS."""
