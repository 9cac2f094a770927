"""The default method for correlated and coarse correlated equilibria."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from equipoise.core.arguments import whole_number
from equipoise.core.concepts import Concept, Mediated
from equipoise.core.methods import Candidates, Solver

if TYPE_CHECKING:
    from equipoise.finite.game.game import FiniteGame
    from equipoise.finite.judge import FiniteJudge


@dataclass(frozen=True, kw_only=True)
class ProximalSweeps(Solver["FiniteJudge"]):
    """For `Correlated` and `CoarseCorrelated`: find an equilibrium, and then a better one.

    Each sweep moves every state's policy to a nearby equilibrium of its one-shot game. Once that
    settles, a local search improves the objective.

    Args:
        effort: A whole number that multiplies the work and the default time limit. A higher one
            carries on where a lower one ends, so it never gives a worse objective.
    """

    kind = "finite"
    effort: int = 1

    def __post_init__(self) -> None:
        whole_number("effort", self.effort)

    @property
    def time_factor(self) -> float:
        return self.effort

    def objection(self, game: FiniteGame, concept: Concept) -> str | None:
        fits = isinstance(concept, Mediated)
        return None if fits else "ProximalSweeps() finds correlated and coarse equilibria only"

    def propose(self, judge: FiniteJudge, seed: int) -> Candidates:
        from equipoise.finite.solvers.correlated.promises import candidates

        return candidates(judge, seed, self.effort)
