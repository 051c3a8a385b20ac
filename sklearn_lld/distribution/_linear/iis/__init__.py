"""Improved iterative scaling."""
