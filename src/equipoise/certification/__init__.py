"""Game and policy in, certificate out. Nothing here imports a solver."""

from __future__ import annotations

from typing import Any, cast

from equipoise.arguments import positive_number
from equipoise.certification.certificate import Certificate
from equipoise.concepts import Concept, checked_concept
from equipoise.games.base import Game, checked_game
from equipoise.games.finite.game import FiniteGame
from equipoise.progress import Budget


def certify(
    game: Game,
    policy: Any,
    concept: Concept,
    *,
    tolerance: float | None = None,
    time_limit: float | None = None,
) -> Certificate:
    """Check whether `policy` is an equilibrium, by each player's best deviation.

    Parameters
    ----------
    policy
        For a finite game, `policy[s]` holds joint probabilities in the shape (A1, ..., AN). For a
        continuous one, it is a solution's policy or a `jax.numpy` function of one state.
    tolerance
        The largest gap that passes: by default 1e-7 (finite) or 1e-4 (continuous).
    time_limit
        A ceiling in seconds, by default that of `solve`. A check that is cut short passes nothing
        that it has not proved.
    """
    game, concept = checked_game(game), checked_concept(concept)
    if tolerance is not None:
        tolerance = positive_number("tolerance", tolerance)
    if isinstance(game, FiniteGame):
        from equipoise.certification.finite import certify_finite

        budget = None if time_limit is None else Budget(time_limit)
        return certify_finite(game, game.policy_table(policy), concept, tolerance, budget)
    from equipoise.certification.continuous import certify_continuous

    with Budget(time_limit):
        return certify_continuous(cast(Any, game), policy, concept, tolerance)
