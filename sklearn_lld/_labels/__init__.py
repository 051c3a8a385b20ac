"""From y to a grid and targets, and from distributions to answers; knows no model."""
