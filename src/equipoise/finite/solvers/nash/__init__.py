"""Stationary Nash equilibria of finite games."""
