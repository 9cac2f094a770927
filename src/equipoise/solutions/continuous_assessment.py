"""From a continuous game's policy and its certificate to a solution, with what it is worth."""

from __future__ import annotations

import numpy as np

from equipoise.arrays import frozen
from equipoise.certification.continuous import DEFAULT_SECONDS
from equipoise.certification.continuous.certificate import ContinuousCertificate
from equipoise.concepts import Concept, Nash
from equipoise.games.continuous.game import ContinuousGame
from equipoise.games.continuous.policies import Policy
from equipoise.progress import Budget, Stop
from equipoise.solutions.continuous import ContinuousSolution
from equipoise.solutions.continuous_values import estimated_values, exact_values


def assess(
    game: ContinuousGame,
    concept: Concept,
    certificate: ContinuousCertificate,
    policy: Policy,
    method: str,
    *,
    stopped: Stop | None = None,
) -> ContinuousSolution:
    """The solution that a certified or refused policy makes, with its values."""
    players, planned = len(game.players), not isinstance(concept, Nash)
    exact = exact_values(game, concept, policy) if certificate.kind != "estimate" else None
    with Budget.by_default(DEFAULT_SECONDS) as budget:
        means, errors = (
            estimated_values(game, concept, policy, budget)
            if exact is None
            else (exact, np.zeros(len(exact)))
        )
    return ContinuousSolution(
        concept=concept,
        certificate=certificate,
        policy=policy,
        values=frozen(means[:players]),
        value_errors=frozen(errors[:players]),
        objective=float(means[-1]) if planned else None,
        objective_error=float(errors[-1]) if planned else None,
        method=method,
        stopped=stopped,
        game=game,
    )
