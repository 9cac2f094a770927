"""Equilibria in plans."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from equipoise.core.concepts import Concept
from equipoise.core.kinds import package

if TYPE_CHECKING:
    from equipoise.core.certificate import Certificate
    from equipoise.core.game import Game
    from equipoise.core.methods import Method
    from equipoise.core.progress import Budget


@dataclass(frozen=True)
class OpenLoopNash(Concept):
    """A plan from `initial` such that no player gains by changing its own part of it.

    The constraints bind a deviator too, and the others do not react. It is for a continuous game
    with a horizon and no noise. The solution's `plan` (T, A) holds all actions at each step.

    Examples:
        >>> game = eq.games.fleet_charging(homes=40)
        >>> eq.solve(game, eq.OpenLoopNash()).plan.shape  # hours, homes
        (24, 40)
    """

    name = "open-loop"
    title = "Nash equilibrium (open-loop)"
    kinds = ("continuous",)
    independent = True

    def certify(self, game: Game, policy: Any, tolerance: float, budget: Budget) -> Certificate:
        return package("continuous.certify.plans").certify_plan(game, policy, tolerance, budget)

    def default_methods(self, game: Game) -> list[Method]:
        return [package("continuous.methods.trajectory").Trajectory()]
