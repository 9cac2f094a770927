"""Solvers of finite games. They propose policies; the certifier decides."""

from __future__ import annotations

import numpy as np

from equipoise.certification.finite import DEFAULT_TOLERANCE, check_concept, default_time_limit
from equipoise.concepts import Concept, Mediated
from equipoise.errors import InputError
from equipoise.games.finite.game import FiniteGame
from equipoise.kernels import one_blas_thread
from equipoise.methods.finite import DBCPI, ProximalSweeps
from equipoise.progress import Budget
from equipoise.solutions.finite import FiniteSolution
from equipoise.solutions.finite_assessment import solution_from
from equipoise.solvers.finite.judge import Judge
from equipoise.solvers.finite.search import Search

_DISTINCT = 1e-3  # policies that differ by less in every probability count as one
_REPEATS = 40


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
            from equipoise.solvers.finite.nash import NashSearch

            advance = NashSearch(rng).advance

        repeats, view = 0, None
        while len(found) < count and repeats < _REPEATS + 5 * len(found):
            advance(search := Search(judge := Judge(game, concept, tolerance, budget), view))
            if not judge.certified:
                return found or [judge.solution()]
            distances = (np.abs(old.policy_table - judge.policy).max() for old in found)
            view = search.view
            repeats += 1
            if all(distance > _DISTINCT for distance in distances):
                found.append(judge.solution())
                repeats = 0
            if budget.spent:
                break
    return found


def with_bound(solution: FiniteSolution, claimed: float) -> FiniteSolution:
    """The solution with as much of a `claimed` bound as can be proved, where its duals are lost."""
    from equipoise.solvers.finite.correlated.choosing import bound_again
    from equipoise.solvers.finite.correlated.task import Task

    game, tolerance = solution.game, solution.certificate.tolerance
    with Budget(default_time_limit(game)) as budget, one_blas_thread():
        judge = Judge(game, solution.concept, tolerance, budget)
        judge.consider(solution.method, solution.policy_table)
        bound_again(Task(Search(judge), np.random.default_rng(0), vary=False), claimed)
    return solution_from(
        game,
        solution.policy_table,
        solution.concept,
        solution.certificate,
        method=solution.method,
        floor=judge.floor,
        stopped=solution.stopped,
    )


def _checked_method(concept: Concept, method: object) -> DBCPI | ProximalSweeps:
    if method is None:
        return ProximalSweeps()
    if not isinstance(concept, Mediated):
        raise InputError(f"a finite game's Nash equilibrium takes no method, but got {method!r}")
    if not isinstance(method, DBCPI | ProximalSweeps):
        raise InputError(f"the method must be ProximalSweeps() or DBCPI(), not {method!r}")
    return method
