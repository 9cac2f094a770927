"""The experiments of the two papers, beside the default learners."""
