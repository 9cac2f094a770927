"""Proximal sweeps, which find an equilibrium state by state."""
