"""The method for Nash equilibria under constraints that bind the players."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from equipoise.core.concepts import Concept, constraints_of
from equipoise.core.methods import Candidates, Solver

if TYPE_CHECKING:
    from equipoise.finite.game.game import FiniteGame
    from equipoise.finite.judge import FiniteJudge


@dataclass(frozen=True, kw_only=True)
class MultiplierPath(Solver["FiniteJudge"]):
    """For `Nash(constraints=...)`: best replies in turn, and a homotopy with the multipliers."""

    kind = "finite"

    def objection(self, game: FiniteGame, concept: Concept) -> str | None:
        return None if constraints_of(concept) else "MultiplierPath() needs Nash(constraints=...)"

    def propose(self, judge: FiniteJudge, seed: int) -> Candidates:
        from equipoise.finite.solvers.nash.constrained import constrained_equilibria

        return constrained_equilibria(judge, seed)
