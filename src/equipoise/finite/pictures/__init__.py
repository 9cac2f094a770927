"""A finite game's solution in words and pictures."""
