"""Real and generated data for both jobs."""
