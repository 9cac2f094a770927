"""The built-in games, written through the public API like any user's game."""
