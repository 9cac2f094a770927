"""Solvers of finite games. They propose policies; the certifier decides."""
