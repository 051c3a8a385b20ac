"""The maximum-entropy model, on arrays."""
