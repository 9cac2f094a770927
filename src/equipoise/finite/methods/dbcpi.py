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
    """For `Correlated` and `CoarseCorrelated`: density-based correlated policy iteration.

    Each round evaluates the policy, and then solves one linear program for the next (Zhang et al.,
    "Learning Density-Based Correlated Equilibria for Markov Games", Algorithm 1). It is for
    comparisons: the rounds often cycle on games other than theirs.

    Args:
        iterations: The most rounds.
        td_steps: The steps of temporal differences by which `learn` evaluates each round's policy.
            `solve` evaluates it exactly.
        first_rate: The learning rate of those steps at first.
        last_rate: The rate to which it falls.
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
