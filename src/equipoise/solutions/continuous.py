"""The solution of a continuous game."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from equipoise.arrays import Floats, frozen
from equipoise.certification.continuous import certify_continuous
from equipoise.certification.continuous.certificate import ContinuousCertificate
from equipoise.concepts import Concept, Nash
from equipoise.control.payoffs import payoffs_for
from equipoise.control.play import Step, mean_and_error, returns
from equipoise.control.quadratic import quadratic_model
from equipoise.games.continuous.game import ContinuousGame
from equipoise.games.continuous.policies import Affine, Policy
from equipoise.progress import Stop
from equipoise.solutions.base import Solution

if TYPE_CHECKING:
    from equipoise.certification.continuous.residuals import Residuals


def _bound(solution: ContinuousSolution) -> float | None:
    if solution.objective is None or solution.game is None:
        return None
    if solution.certificate.kind != "estimate" and solution.objective_error == 0:
        return solution.objective + solution.certificate.gain
    from equipoise.potentials.plan import potential_bound

    return potential_bound(solution.game)


@dataclass(frozen=True, kw_only=True, eq=False)
class ContinuousSolution(Solution):
    """A feedback policy for a continuous game.

    Attributes
    ----------
    policy
        From a state (S,) to all actions (A,), or from (B, S) to (B, A); always feasible.
    values, value_errors
        (N,): the players' values from `initial`, and their standard errors.
    objective, objective_error
        For a potential optimum, the potential's value from `initial`, and its standard error.
    bound
        For a potential optimum, a proven limit on the potential's value, computed on demand: from
        Riccati equations, or from the convex plan of a concave game if CVXPY is installed.
    game
        None once saved and loaded; what is computed on demand is then None unless it was saved.
    """

    certificate: ContinuousCertificate
    policy: Policy
    value_errors: Floats = field(repr=False)
    objective_error: float | None
    game: ContinuousGame | None = field(repr=False)
    bound: float | None = field(init=False, repr=False, default=cast(Any, cached_property(_bound)))

    @cached_property
    def residuals(self) -> Residuals | None:
        """How far play is from the paper's optimality conditions for the concept."""
        from equipoise.certification.continuous.residuals import residuals

        return None if self.game is None else residuals(self.game, self.policy, self.concept)

    @cached_property
    def closed_loop(self) -> ContinuousCertificate | None:
        """The policy's `Nash()` certificate, which a potential optimum may well fail."""
        if isinstance(self.concept, Nash):
            return self.certificate
        if self.game is None:
            return None
        return certify_continuous(self.game, self.policy, Nash(), self.certificate.tolerance)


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
