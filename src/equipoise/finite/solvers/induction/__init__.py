"""Backward induction, on a game with a horizon as it was given."""
