"""A continuous game's solution in words and pictures."""
