"""The method for logit equilibria."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from equipoise.core.concepts import Concept, Logit
from equipoise.core.methods import Candidates, Solver

if TYPE_CHECKING:
    from equipoise.finite.game.game import FiniteGame
    from equipoise.finite.judge import FiniteJudge


@dataclass(frozen=True, kw_only=True)
class LogitResponse(Solver["FiniteJudge"]):
    """For `Logit`: accelerated iteration of the logit response, and a homotopy if that fails."""

    kind = "finite"

    def objection(self, game: FiniteGame, concept: Concept) -> str | None:
        return None if isinstance(concept, Logit) else "LogitResponse() finds logit equilibria only"

    def propose(self, judge: FiniteJudge, seed: int) -> Candidates:
        from equipoise.finite.solvers.nash.logit import logit_equilibria

        return logit_equilibria(judge, seed)
