"""Stationary Nash equilibria of finite games."""

from equipoise.solvers.finite.nash.candidates import NashSearch, nash_candidates
from equipoise.solvers.finite.nash.zero_sum import is_zero_sum

__all__ = ["NashSearch", "is_zero_sum", "nash_candidates"]
