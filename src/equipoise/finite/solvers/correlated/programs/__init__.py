"""Linear programs over occupancies: DBCPI, bounds, and mixtures of policies."""
