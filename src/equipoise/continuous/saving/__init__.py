"""Continuous policies and solutions in saved files."""
