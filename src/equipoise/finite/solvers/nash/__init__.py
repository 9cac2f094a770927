"""Stationary Nash equilibria of finite games."""

from equipoise.finite.solvers.nash.candidates import NashSearch, nash_candidates
from equipoise.finite.solvers.nash.zero_sum import is_zero_sum

__all__ = ["NashSearch", "is_zero_sum", "nash_candidates"]
