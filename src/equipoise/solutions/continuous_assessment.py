"""From a continuous game's policy and its certificate to a solution, with what it is worth."""

from __future__ import annotations

import numpy as np

from equipoise.arrays import Floats, frozen
from equipoise.certification.continuous.certificate import ContinuousCertificate
from equipoise.concepts import Concept, Nash
from equipoise.control.payoffs import payoffs_for
from equipoise.control.play import Step, mean_and_error, returns
from equipoise.control.quadratic import quadratic_model
from equipoise.games.continuous.game import ContinuousGame
from equipoise.games.continuous.policies import Affine, Policy
from equipoise.progress import Stop
from equipoise.solutions.continuous import ContinuousSolution


def assess(
    game: ContinuousGame,
    concept: Concept,
    certificate: ContinuousCertificate,
    policy: Policy,
    method: str,
    *,
    stopped: Stop | None = None,
    hurried: bool = False,
) -> ContinuousSolution:
    """The solution that a certified or refused policy makes, with its values."""
    players, planned = len(game.players), not isinstance(concept, Nash)
    exact = _exact_values(game, concept, policy) if certificate.kind != "estimate" else None
    means, errors = (
        (exact, 0 * exact) if exact is not None else _estimates(game, concept, policy, hurried)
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


def _exact_values(game: ContinuousGame, concept: Concept, policy: Policy) -> Floats | None:
    if not isinstance(policy.rule, Affine):
        return None
    values = []
    for asked in dict.fromkeys([Nash(), concept]):
        if (model := quadratic_model(payoffs_for(game, asked))) is None:
            return None
        held = model.settle(model.feedback(policy.rule), np.zeros(len(model.payoffs), bool))
        assert held is not None
        values.append(model.worth(held[1], game.initial[None])[0])
    return np.concatenate(values)


def _estimates(
    game: ContinuousGame, concept: Concept, policy: Policy, hurried: bool
) -> tuple[Floats, Floats]:
    """Means and standard errors over runs, which are added until the errors are small or many."""
    payoffs = payoffs_for(game, concept)

    def measure(step: Step) -> Floats:
        return (
            step.rewards
            if isinstance(concept, Nash)
            else np.hstack([step.rewards, payoffs.of(step)])
        )

    if not game.chance.random:
        exact = returns(game, policy, game.initial[None], 0, measure, remainder=1e-9)[0]
        return exact, np.zeros(len(exact))
    samples, starts = [], np.tile(game.initial, (512, 1))
    for seed in range(
        1 if hurried else int(np.clip(800 * (1 - game.discount) / game.action_box.size, 1, 8))
    ):
        samples.append(returns(game, policy, starts, 100 + seed, measure, remainder=1e-5))
        means, errors = mean_and_error(np.concatenate(samples))
        if (errors <= 5e-5 * np.abs(means)).all():
            break
    return means, errors
