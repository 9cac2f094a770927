"""The default method for Nash equilibria of finite games."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from equipoise.core.concepts import Concept
from equipoise.core.methods import Candidates, Solver

if TYPE_CHECKING:
    from equipoise.finite.game.game import FiniteGame
    from equipoise.finite.judge import FiniteJudge


@dataclass(frozen=True, kw_only=True)
class NashSweeps(Solver["FiniteJudge"]):
    """Sweeps of one-shot games, and a homotopy behind them."""

    kind = "finite"

    def objection(self, game: FiniteGame, concept: Concept) -> str | None:
        return None if concept.independent else "NashSweeps() finds Nash equilibria only"

    def propose(self, judge: FiniteJudge, seed: int) -> Candidates:
        from equipoise.finite.solvers.nash.portfolio import nash_equilibria
        from equipoise.finite.solvers.search import Search

        search = Search(judge, seed)
        return search.submit(nash_equilibria(search))
