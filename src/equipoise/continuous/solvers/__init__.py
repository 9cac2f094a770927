"""Solvers of continuous games. They propose rules; the certifier decides."""
