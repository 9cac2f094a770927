"""Dynamic programming where all entries of the state are whole, so nothing is interpolated."""
