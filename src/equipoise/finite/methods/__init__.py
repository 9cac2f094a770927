"""Methods for finite games. A new one takes a file of its own beside this."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from equipoise.core.arguments import positive_number, whole_number
from equipoise.core.concepts import Concept, Mediated
from equipoise.core.methods import Candidates, Solver

if TYPE_CHECKING:
    from equipoise.finite.game.game import FiniteGame
    from equipoise.finite.judge import FiniteJudge


class _ForMediated(Solver["FiniteJudge"]):
    kind = "finite"

    def objection(self, game: FiniteGame, concept: Concept) -> str | None:
        if isinstance(concept, Mediated):
            return None
        return f"{type(self).__name__}() finds correlated and coarse equilibria only"

    def propose(self, judge: FiniteJudge, seed: int) -> Candidates:
        import numpy as np

        from equipoise.finite.solvers.correlated import search_correlated
        from equipoise.finite.solvers.search import Search

        search = Search(judge, judge.notes.get("view"))
        rng = judge.notes.setdefault("rng", np.random.default_rng(seed))
        search_correlated(search, self, rng, judge.varied)
        judge.notes["view"] = search.view
        yield from ()


@dataclass(frozen=True, kw_only=True)
class NashSweeps(Solver["FiniteJudge"]):
    """The default for Nash equilibria: sweeps of one-shot games, and a homotopy behind them."""

    kind = "finite"

    def objection(self, game: FiniteGame, concept: Concept) -> str | None:
        return None if concept.independent else "NashSweeps() finds Nash equilibria only"

    def propose(self, judge: FiniteJudge, seed: int) -> Candidates:
        import numpy as np

        from equipoise.finite.solvers.nash import NashSearch
        from equipoise.finite.solvers.search import Search

        search = Search(judge, judge.notes.get("view"))
        judge.notes.setdefault("nash", NashSearch(np.random.default_rng(seed))).advance(search)
        judge.notes["view"] = search.view
        yield from ()


@dataclass(frozen=True, kw_only=True)
class ProximalSweeps(_ForMediated):
    """The default for correlated and coarse correlated equilibria.

    A higher `effort` carries on where a lower one ends, so it never gives a worse objective.
    """

    effort: int = 1

    def __post_init__(self) -> None:
        whole_number("effort", self.effort)

    @property
    def time_factor(self) -> float:
        return self.effort


@dataclass(frozen=True, kw_only=True)
class DBCPI(_ForMediated):
    """Density-based correlated policy iteration (Zhang et al., Algorithm 1).

    `solve` evaluates each round's policy exactly. `learn` evaluates it by `td_steps` steps of
    temporal differences, at a rate that falls from `first_rate` to `last_rate`. The rounds often
    cycle on games other than the paper's.
    """

    iterations: int = 250
    td_steps: int = 1000
    first_rate: float = 0.3
    last_rate: float = 0.001

    def __post_init__(self) -> None:
        whole_number("iterations", self.iterations)
        whole_number("td_steps", self.td_steps)
        positive_number("first_rate", self.first_rate)
        positive_number("last_rate", self.last_rate)


def built_in_methods() -> tuple[Solver[Any], ...]:
    return ProximalSweeps(), NashSweeps()
