"""Local search on the whole policy: descent, and Newton's steps to make its result exact."""
