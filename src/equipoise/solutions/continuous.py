"""The solution of a continuous game."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from equipoise.arrays import Floats
from equipoise.certification.continuous import certify_continuous
from equipoise.certification.continuous.certificate import ContinuousCertificate
from equipoise.concepts import Nash
from equipoise.games.continuous.game import ContinuousGame
from equipoise.games.continuous.policies import Policy
from equipoise.solutions.base import Solution

if TYPE_CHECKING:
    from equipoise.certification.continuous.residuals import Residuals


def _bound(solution: ContinuousSolution) -> float | None:
    if solution.objective is None or solution.game is None:
        return None
    if solution.certificate.kind != "estimate" and solution.objective_error == 0:
        return solution.objective + solution.certificate.gain
    from equipoise.solutions.plan import potential_bound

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
