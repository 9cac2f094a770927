"""Numerical tools for continuous control problems, shared by the solvers and the certifier."""
