"""What `solve` returns: a policy with its values and its certificate."""
