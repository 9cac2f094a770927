"""Learning in environments whose states and actions are real vectors."""
