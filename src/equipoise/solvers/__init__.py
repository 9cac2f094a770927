"""Game and concept in, certified solution out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast, overload

from equipoise.arguments import positive_number, whole_number
from equipoise.concepts import Concept, checked_concept
from equipoise.errors import InputError, NotCertified
from equipoise.games.base import Game, checked_game
from equipoise.games.finite.game import FiniteGame
from equipoise.solutions.base import Solution
from equipoise.solutions.finite import FiniteSolution

if TYPE_CHECKING:
    from equipoise.solutions.continuous import ContinuousSolution


@overload
def solve(
    game: FiniteGame,
    concept: Concept,
    *,
    method: object = None,
    tolerance: float | None = None,
    seed: int = 0,
    time_limit: float | None = None,
) -> FiniteSolution: ...
@overload
def solve(
    game: Game,
    concept: Concept,
    *,
    method: object = None,
    tolerance: float | None = None,
    seed: int = 0,
    time_limit: float | None = None,
) -> FiniteSolution | ContinuousSolution: ...
def solve(
    game: Game,
    concept: Concept,
    *,
    method: object = None,
    tolerance: float | None = None,
    seed: int = 0,
    time_limit: float | None = None,
) -> Solution:
    """Find an equilibrium and have the certifier check it.

    Parameters
    ----------
    concept
        `Correlated`, `CoarseCorrelated` or `Nash` for a finite game; `Nash` or `PotentialOptimum`
        for a continuous one.
    method
        By default one is picked for the game.
    tolerance
        The largest gap that passes: by default 1e-7 (finite) or 1e-4 (continuous).
    time_limit
        A ceiling in seconds. At the limit, or at Ctrl-C, the search ends with its best candidate,
        whose `stopped` says so.

    Raises
    ------
    NotCertified
        No candidate passed; `.solution` holds the best. Its subclass `Impossible` says that no
        equilibrium meets the limits of `subject_to`.
    InputError
        The game, concept and options do not fit together.
    """
    tolerance = _checked(game, concept, tolerance, seed)
    if isinstance(game, FiniteGame):
        from equipoise.solvers.finite import solve_finite

        return _passed(solve_finite(game, concept, method, tolerance, seed, time_limit)[0])
    from equipoise.solvers.continuous import solve_continuous

    return _passed(solve_continuous(cast(Any, game), concept, method, tolerance, seed, time_limit))


def best_candidate(game: Game, concept: Concept, **options: Any) -> Any:
    """As `solve`, for callers that read the certificate themselves."""
    try:
        return solve(game, concept, **options)
    except NotCertified as failure:
        return failure.solution


def solve_many(
    game: FiniteGame,
    concept: Concept,
    count: int,
    *,
    method: object = None,
    tolerance: float | None = None,
    seed: int = 0,
    time_limit: float | None = None,
) -> tuple[FiniteSolution, ...]:
    """Up to `count` distinct certified equilibria of a finite game; otherwise as `solve`.

    Fewer come back where fresh starts keep finding the same ones, which does not prove that
    there are no others.
    """
    tolerance, count = _checked(game, concept, tolerance, seed), whole_number("count", count)
    if not isinstance(game, FiniteGame):
        raise InputError("solve_many takes a finite game; give solve other seeds instead")
    from equipoise.solvers.finite import solve_finite

    found = solve_finite(game, concept, method, tolerance, seed, time_limit, count)
    _passed(found[0])
    return tuple(found)


def _checked(game: object, concept: object, tolerance: float | None, seed: int) -> float | None:
    checked_game(game)
    checked_concept(concept)
    whole_number("seed", seed, least=0)
    return None if tolerance is None else positive_number("tolerance", tolerance)


def _passed(solution: Solution) -> Solution:
    if solution.certified:
        return solution
    certificate = solution.certificate
    if isinstance(solution, FiniteSolution) and certificate.holds:
        broken = (f"{own.limit} at {own.reached:.9g}" for own in solution.limits if not own.met)
        reason = (
            f"the nearest equilibrium found breaks {'; '.join(broken)}, "
            f"though one within the limits is not proved impossible"
        )
    else:
        reason = certificate.defect or (
            f"the best candidate has a gap of {certificate.gap:.3g}, "
            f"and the tolerance is {certificate.tolerance:g}"
        )
    stopped = f" ({solution.stopped})" if solution.stopped else ""
    raise NotCertified(f"no {solution.concept.title} was certified{stopped}: {reason}", solution)
