"""Continuous games: the type, its noise and feasible set, and policies for it."""
