"""Game and concept in, certified solution out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast, overload

from equipoise.arguments import positive_number, whole_number
from equipoise.concepts import Concept, checked_concept
from equipoise.errors import NotCertified
from equipoise.games.base import Game, checked_game
from equipoise.games.finite import FiniteGame
from equipoise.solutions.base import Solution


def solve(
    game: Game,
    concept: Concept,
    *,
    method: object = None,
    tolerance: float | None = None,
    seed: int = 0,
    time_limit: float | None = None,
) -> Any:
    """Find an equilibrium and have the certifier check it."""
    game, concept = checked_game(game), checked_concept(concept)
    if tolerance is not None:
        tolerance = positive_number("tolerance", tolerance)
    seed = whole_number("seed", seed, least=0)
    solution: Solution
    if isinstance(game, FiniteGame):
        from equipoise.solvers.finite import solve_finite

        solution = solve_finite(game, concept, method, tolerance, seed, time_limit)
    else:
        from equipoise.solvers.continuous import solve_continuous

        solution = solve_continuous(cast(Any, game), concept, method, tolerance, seed, time_limit)
    if not solution.certified:
        raise NotCertified(f"the best gap is {solution.certificate.gap:.3g}", solution)
    return solution
