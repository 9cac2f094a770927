"""The game table: a row for each state and joint action."""
