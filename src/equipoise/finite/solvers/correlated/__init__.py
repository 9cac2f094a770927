"""Correlated and coarse correlated equilibria of finite games."""
