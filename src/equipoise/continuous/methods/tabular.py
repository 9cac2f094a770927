"""A table of actions for a game whose states are all whole."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from equipoise.core.concepts import Concept
from equipoise.core.errors import InputError
from equipoise.core.methods import Candidates, Solver

if TYPE_CHECKING:
    from equipoise.continuous.game.game import ContinuousGame
    from equipoise.continuous.judge import ContinuousJudge


@dataclass(frozen=True, kw_only=True)
class Tabular(Solver["ContinuousJudge"]):
    """For continuous games whose states are all whole, such as dynamic oligopolies.

    It is Newton's method on the values and actions of all states, with path following behind it.

    Args:
        symmetric: Whether players who are found to be alike first share one policy.
    """

    kind = "continuous"
    symmetric: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.symmetric, bool):
            raise InputError(f"symmetric must be True or False, not {self.symmetric!r}")

    def objection(self, game: ContinuousGame, concept: Concept) -> str | None:
        from equipoise.continuous.control.whole.space import MOST_STATES
        from equipoise.continuous.game.modes import Modes

        if game.real_size:
            return (
                f"Tabular() takes states that are all whole (integer), but {game.real_size} "
                f"entries are real; use Grid() or Gradient()"
            )
        if (count := Modes.of(game.inner.region).total) > MOST_STATES:
            return (
                f"Tabular() takes up to {MOST_STATES:,} states times steps, but the region has "
                f"{count:.3g}; use Gradient()"
            )
        return None

    def propose(self, judge: ContinuousJudge, seed: int) -> Candidates:
        from equipoise.continuous.solvers.whole import whole_rules

        rules = whole_rules(judge.payoffs, judge.tolerance, judge.start, self.symmetric)
        return judge.candidates(self, rules)
