"""The density paper's own method, for `solve` and for `learn`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from equipoise.core.arguments import positive_number, whole_number
from equipoise.core.concepts import Concept, Mediated
from equipoise.core.methods import Candidates, Solver

if TYPE_CHECKING:
    from equipoise.finite.game.game import FiniteGame
    from equipoise.finite.judge import FiniteJudge


@dataclass(frozen=True, kw_only=True)
class DBCPI(Solver["FiniteJudge"]):
    """Density-based correlated policy iteration (Zhang et al., Algorithm 1).

    `solve` evaluates each round's policy exactly. `learn` evaluates it by `td_steps` steps of
    temporal differences, at a rate that falls from `first_rate` to `last_rate`. The rounds often
    cycle on games other than the paper's.
    """

    kind = "finite"
    iterations: int = 250
    td_steps: int = 1000
    first_rate: float = 0.3
    last_rate: float = 0.001

    def __post_init__(self) -> None:
        whole_number("iterations", self.iterations)
        whole_number("td_steps", self.td_steps)
        positive_number("first_rate", self.first_rate)
        positive_number("last_rate", self.last_rate)

    def objection(self, game: FiniteGame, concept: Concept) -> str | None:
        fits = isinstance(concept, Mediated)
        return None if fits else "DBCPI() finds correlated and coarse equilibria only"

    def propose(self, judge: FiniteJudge, seed: int) -> Candidates:
        from equipoise.finite.solvers.correlated.dbcpi import dbcpi
        from equipoise.finite.solvers.correlated.search import CorrelatedSearch

        search = CorrelatedSearch(judge, seed)
        return search.submit(dbcpi(search, self.iterations))
