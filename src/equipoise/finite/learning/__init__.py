"""Learning in environments with finitely many states and actions."""
