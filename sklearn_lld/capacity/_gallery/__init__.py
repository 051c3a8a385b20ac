"""Identification in galleries of any size, from a sample of identities."""
