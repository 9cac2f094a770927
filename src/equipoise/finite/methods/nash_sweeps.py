"""The default method for Nash equilibria of finite games."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from equipoise.core.concepts import Concept, Logit, constraints_of
from equipoise.core.methods import Candidates, Solver

if TYPE_CHECKING:
    from equipoise.finite.game.game import FiniteGame
    from equipoise.finite.judge import FiniteJudge


@dataclass(frozen=True, kw_only=True)
class NashSweeps(Solver["FiniteJudge"]):
    """For `Nash` in a finite game: each state's one-shot game in turn, and then a homotopy."""

    kind = "finite"

    def objection(self, game: FiniteGame, concept: Concept) -> str | None:
        fits = concept.independent and not (isinstance(concept, Logit) or constraints_of(concept))
        return None if fits else "NashSweeps() finds Nash equilibria only, without constraints"

    def propose(self, judge: FiniteJudge, seed: int) -> Candidates:
        from equipoise.finite.solvers.nash.choice import chosen_equilibria

        return chosen_equilibria(judge, seed)
