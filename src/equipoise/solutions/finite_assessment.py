"""From a finite game's policy to a solution: certify it, and work out what it is worth."""

from __future__ import annotations

import math

import numpy as np

from equipoise import evaluation
from equipoise.arrays import Floats, frozen
from equipoise.certification.certificate import FiniteCertificate
from equipoise.certification.finite import certify_finite, default_time_limit
from equipoise.certification.finite_bounds import Duals, Floor, verified_floor
from equipoise.certification.finite_goals import Standing, standing_of
from equipoise.concepts import Concept, Correlated, Mediated
from equipoise.games.finite.game import FiniteGame
from equipoise.goals import exact_goal
from equipoise.progress import Budget, Stop
from equipoise.solutions.finite import FiniteSolution, Reading


def assess(
    game: FiniteGame,
    policy: Floats,
    concept: Concept,
    *,
    tolerance: float | None = None,
    method: str,
    duals: Duals | None = None,
    stopped: Stop | None = None,
    time_limit: float | None = None,
) -> FiniteSolution:
    """The solution that a policy with one probability per row amounts to.

    Its bound is whatever the `duals` prove.
    """
    budget, floor = Budget(time_limit or default_time_limit(game)), None
    certificate = certify_finite(game, policy, concept, tolerance, budget)
    if duals is not None and isinstance(concept, Mediated):
        goal, informed = exact_goal(game, concept), isinstance(concept, Correlated)
        floor = verified_floor(game, goal, informed, duals, game.uniform_policy(), budget)
    return solution_from(
        game, policy, concept, certificate, method=method, floor=floor, stopped=stopped
    )


def solution_from(
    game: FiniteGame,
    policy: Floats,
    concept: Concept,
    certificate: FiniteCertificate,
    *,
    method: str,
    floor: Floor | None,
    stopped: Stop | None,
    standing: Standing | None = None,
) -> FiniteSolution:
    """As `assess`, where the certifier has already seen this policy and this floor."""
    policy = frozen(np.array(policy, float))
    played = policy if game.distribution_fault(policy) else game.normalised(policy.clip(0))
    objective, bound, optimal, limits = None, None, False, list[Reading]()
    if isinstance(concept, Mediated):
        goal = exact_goal(game, concept)
        standing = standing or standing_of(game, goal, played)
        for limit, excess, met in zip(
            concept.subject_to, standing.excesses, standing.met, strict=True
        ):
            reached = limit.level + (excess if limit.relation == "<=" else -excess)
            limits.append(Reading(limit, float(reached), bool(met)))
        objective = None if concept.objective is None else goal.objective(standing.loss)
        if objective is not None and floor is not None and math.isfinite(least := floor.loss):
            if certificate.holds and standing.met.all():
                least = floor.covering(game, goal, played, standing)
                optimal = bool(abs(standing.loss - least) <= standing.precision)
            bound = goal.objective(least * (abs(least) > 1e-6 * standing.precision))  # not -1e-17
    shared = isinstance(game.discount, float)
    return FiniteSolution(
        game=game,
        concept=concept,
        policy_table=policy,
        values=certificate.values,
        visitation=frozen(evaluation.visitation(game, played)) if shared else None,
        objective=objective,
        bound=bound,
        optimal=optimal,
        duals=None if floor is None or bound is None else floor.duals,
        limits=tuple(limits),
        certificate=certificate,
        method=method,
        stopped=stopped,
    )
