"""Finite games: the type, its labels and tables, and ways to build one."""
