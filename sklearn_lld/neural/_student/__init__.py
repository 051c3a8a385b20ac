"""A network that gives each embedding a mean and a variance."""
