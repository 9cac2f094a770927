"""The first method for games with a horizon."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from equipoise.core.concepts import Concept
from equipoise.core.methods import Candidates, Solver

if TYPE_CHECKING:
    from equipoise.finite.game.game import FiniteGame
    from equipoise.finite.judge import FiniteJudge


@dataclass(frozen=True, kw_only=True)
class BackwardInduction(Solver["FiniteJudge"]):
    """For finite games with a horizon: one pass from the last step to the first.

    Each state solves its one-shot game. With an objective, it takes the equilibrium of least cost
    to go.
    """

    kind = "finite"

    def objection(self, game: FiniteGame, concept: Concept) -> str | None:
        return None if game.horizon else "BackwardInduction() needs a game with a horizon"

    def propose(self, judge: FiniteJudge, seed: int) -> Candidates:
        from equipoise.finite.solvers.induction.passes import backward_equilibria

        return backward_equilibria(judge, seed)
