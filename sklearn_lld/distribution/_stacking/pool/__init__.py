"""Models of the whole distribution, and their mixture."""
