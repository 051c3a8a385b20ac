"""Rows of identities: their means, their copies, who may meet whom, and the audit.

Throughout, X is finite and of shape (n, d), and `ids`, (n,), runs from 0 without gaps.
"""
