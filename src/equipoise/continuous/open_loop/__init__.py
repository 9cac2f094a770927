"""A game without noise as a sparse nonlinear program, for the solver and the certifier of plans."""
