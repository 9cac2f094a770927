"""Solvers of finite games. They propose policies; the certifier decides."""

from __future__ import annotations

import numpy as np

from equipoise.certification.finite import DEFAULT_TOLERANCE, check_concept
from equipoise.concepts import Concept, Mediated
from equipoise.errors import InputError
from equipoise.games.finite.game import FiniteGame
from equipoise.kernels import one_blas_thread
from equipoise.methods.finite import DBCPI, ProximalSweeps
from equipoise.progress import Budget
from equipoise.solutions.finite import FiniteSolution
from equipoise.solvers.finite.search import Search

_DISTINCT = 1e-3  # policies that differ by less in every probability count as one
_REPEATS = 40


def default_time_limit(game: FiniteGame) -> float:
    """A minute, which covers a first call's compilation, and more for a large game."""
    size = game.reward_table.size + game.transitions.nnz
    return min(60 + size / 2000, 3600)


def solve_finite(
    game: FiniteGame,
    concept: Concept,
    method: object,
    tolerance: float | None,
    seed: int,
    time_limit: float | None,
    count: int = 1,
) -> list[FiniteSolution]:
    """Up to `count` distinct certified solutions, or else the one best candidate."""
    check_concept(concept)
    chosen = _checked_method(concept, method)
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    if time_limit is None:
        time_limit = default_time_limit(game) * getattr(chosen, "effort", 1)
    rng = np.random.default_rng(seed)
    found: list[FiniteSolution] = []
    with Budget(time_limit) as budget, one_blas_thread():
        if isinstance(concept, Mediated):
            from equipoise.solvers.finite.correlated import search_correlated

            def advance(search: Search) -> None:
                search_correlated(search, chosen, rng, vary=bool(found))
        else:
            from equipoise.solvers.finite.nash import nash_candidates

            candidates = nash_candidates(game, tolerance, rng, budget)

            def advance(search: Search) -> None:
                for name, policy in candidates:
                    search.offer(name, policy)
                    if search.certified:
                        return

        repeats = 0
        while len(found) < count and repeats < _REPEATS + 5 * len(found):
            advance(search := Search(game, concept, tolerance, budget))
            if not search.certified:
                return found or [search.solution()]
            distances = (np.abs(old.policy_table - search.policy).max() for old in found)
            repeats += 1
            if all(distance > _DISTINCT for distance in distances):
                found.append(search.solution())
                repeats = 0
            if budget.spent:
                break
    return found


def _checked_method(concept: Concept, method: object) -> DBCPI | ProximalSweeps:
    if method is None:
        return ProximalSweeps()
    if not isinstance(concept, Mediated):
        raise InputError(f"a finite game's Nash equilibrium takes no method, but got {method!r}")
    if not isinstance(method, DBCPI | ProximalSweeps):
        raise InputError(f"the method must be ProximalSweeps() or DBCPI(), not {method!r}")
    return method
