"""From a finite game's policy to a solution: certify it, and work out what it is worth."""

from __future__ import annotations

import numpy as np

from equipoise import evaluation
from equipoise.arrays import Floats, frozen
from equipoise.certification.certificate import FiniteCertificate
from equipoise.certification.finite import certify_finite
from equipoise.concepts import Concept, Mediated
from equipoise.games.finite.game import FiniteGame
from equipoise.goals import LIMIT_TOLERANCE, goal_of
from equipoise.progress import Stop
from equipoise.solutions.finite import FiniteSolution

OPTIMAL_WITHIN = 1e-7  # of the objective's range


def assess(
    game: FiniteGame,
    policy: Floats,
    concept: Concept,
    *,
    tolerance: float | None = None,
    method: str,
    bound: float | None = None,
    stopped: Stop | None = None,
) -> FiniteSolution:
    """The solution that a policy with one probability per row amounts to."""
    certificate = certify_finite(game, policy, concept, tolerance)
    return solution_from(
        game, policy, concept, certificate, method=method, bound=bound, stopped=stopped
    )


def solution_from(
    game: FiniteGame,
    policy: Floats,
    concept: Concept,
    certificate: FiniteCertificate,
    *,
    method: str,
    bound: float | None,
    stopped: Stop | None,
) -> FiniteSolution:
    """As `assess`, where the certifier has already seen this policy."""
    policy = frozen(np.array(policy, float))
    objective, optimal, unmet = None, False, tuple[str, ...]()
    if isinstance(concept, Mediated):
        goal = goal_of(game, concept)
        loss, *excesses = goal.at(game, policy)
        limits = zip(concept.subject_to, excesses, strict=True)
        unmet = tuple(str(limit) for limit, excess in limits if excess > LIMIT_TOLERANCE)
        objective = None if concept.objective is None else goal.objective(loss)
        if objective is not None and bound is not None and certificate.holds and not unmet:
            room = (objective - bound) / goal.unit
            optimal = room <= OPTIMAL_WITHIN
            # The bound is on exact equilibria, which one within the tolerance may pass by a hair.
            bound = objective if room < 0 else bound
    shared = isinstance(game.discount, float)
    return FiniteSolution(
        game=game,
        concept=concept,
        policy_table=policy,
        values=frozen(evaluation.values(game, policy)),
        visitation=frozen(evaluation.visitation(game, policy)) if shared else None,
        objective=objective,
        bound=bound,
        optimal=optimal,
        unmet=unmet,
        certificate=certificate,
        method=method,
        stopped=stopped,
    )
