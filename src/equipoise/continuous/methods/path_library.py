"""Feedback pieced together from optimal paths."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from equipoise.core.concepts import Concept
from equipoise.core.methods import Candidates, Solver

if TYPE_CHECKING:
    from equipoise.continuous.game.game import ContinuousGame
    from equipoise.continuous.judge import ContinuousJudge

_MOST_ENTRIES, _MOST_STEPS = 64, 1000


@dataclass(frozen=True, kw_only=True)
class PathLibrary(Solver["ContinuousJudge"]):
    """For one player or `PotentialOptimum()`, without noise: optimal paths, each with feedback.

    It suits unstable systems, on which a poor rule has no finite value to improve.
    """

    kind = "continuous"

    def objection(self, game: ContinuousGame, concept: Concept) -> str | None:
        inner = game.inner
        if concept.independent and len(game.players) > 1:
            return "PathLibrary() needs one player, or PotentialOptimum(); use Fitted()"
        if inner.distribution.random or not game.real_size or inner.structure.stepped:
            return (
                "PathLibrary() needs a real state, and no noise, lottery or step in the rewards "
                "or dynamics; use Fitted() or Gradient()"
            )
        entries = game.states.size + game.action_box.size
        if entries > _MOST_ENTRIES or (game.horizon or game.period or 0) > _MOST_STEPS:
            return (
                f"PathLibrary() takes at most {_MOST_ENTRIES} states and actions together, and a "
                f"horizon or period of {_MOST_STEPS}; use Gradient()"
            )
        return None

    def propose(self, judge: ContinuousJudge, seed: int) -> Candidates:
        from equipoise.continuous.solvers.path_library import library_rules

        return judge.candidates(self, library_rules(judge.payoffs, seed))
