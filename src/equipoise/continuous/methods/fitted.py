"""Rules fitted to the equilibria of the stage game at sampled states."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from equipoise.core.concepts import Concept
from equipoise.core.methods import Candidates, Solver

if TYPE_CHECKING:
    from equipoise.continuous.game.game import ContinuousGame
    from equipoise.continuous.judge import ContinuousJudge

_MOST_STATES, _MOST_ACTIONS, _MOST_MODES = 48, 48, 200


@dataclass(frozen=True, kw_only=True)
class Fitted(Solver["ContinuousJudge"]):
    """For continuous games with more states than a grid can hold: policy iteration on samples.

    The rule is affine at first, and gains sigmoids until it is certified. It follows derivatives
    along play, so the rewards and dynamics must not jump, and a `Lottery`'s chances must be fixed.
    """

    kind = "continuous"

    def objection(self, game: ContinuousGame, concept: Concept) -> str | None:
        from equipoise.continuous.game.modes import Modes

        inner = game.inner
        modes, actions = Modes.of(inner.playing).total, game.action_box.size
        if not 0 < game.real_size <= _MOST_STATES or actions > _MOST_ACTIONS or modes > _MOST_MODES:
            return (
                f"Fitted() takes 1 to {_MOST_STATES} states that are real, {_MOST_MODES} steps "
                f"times whole values and {_MOST_ACTIONS} actions, but the game has "
                f"{game.real_size}, {modes:.0f} and {actions}; use Gradient()"
            )
        if inner.structure.stepped or inner.structure.chances_move:
            return (
                "Fitted() follows derivatives along play, which miss a step in the rewards or "
                "dynamics, and chances that move with the state or the actions; use Gradient()"
            )
        return None

    def propose(self, judge: ContinuousJudge, seed: int) -> Candidates:
        from equipoise.continuous.solvers.fitted import fitted_rules

        rules = fitted_rules(judge.payoffs, judge.tolerance, seed, judge.start, not judge.waiting)
        return judge.candidates(self, rules)
