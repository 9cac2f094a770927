"""The methods that users may choose, and their options, as plain data."""
