"""Tables of actions from policy iteration, on splines and on lattices."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING

from equipoise.core.arguments import whole_number
from equipoise.core.concepts import Concept
from equipoise.core.methods import Candidates, Solver

if TYPE_CHECKING:
    from equipoise.continuous.game.game import ContinuousGame
    from equipoise.continuous.judge import ContinuousJudge, Rules

_MOST_NODES = 250_000


@dataclass(frozen=True, kw_only=True)
class Grid(Solver["ContinuousJudge"]):
    """For continuous games with one to three real states: dynamic programming with spline values.

    Args:
        nodes: The number along each axis, at least 6. By default the grid is refined until the
            policy is certified.
    """

    kind = "continuous"
    nodes: int | None = None

    def __post_init__(self) -> None:
        if self.nodes is not None:
            whole_number("nodes", self.nodes, least=6)

    def objection(self, game: ContinuousGame, concept: Concept) -> str | None:
        from equipoise.continuous.control.grids import (
            MOST_ACTIONS,
            MOST_MODES,
            MOST_STATES,
            suits_grid,
        )
        from equipoise.continuous.game.modes import Modes

        if self.nodes is None and suits_grid(game):
            return None
        modes = Modes.of(game.inner.region).total
        if not suits_grid(game):
            return (
                f"Grid() takes at most {MOST_STATES} states that are real, at least one, with up "
                f"to {MOST_MODES} steps times whole values, and {MOST_ACTIONS} actions, but the "
                f"game has {game.real_size}, {modes:.0f} and {game.action_box.size}; use Fitted()"
            )
        most = min(round((_MOST_NODES / modes) ** (1 / game.real_size)), 2000)
        if (self.nodes or 0) > most:
            return f"nodes must be at most {most} for this game, not {self.nodes}"
        return None

    def propose(self, judge: ContinuousJudge, seed: int) -> Candidates:
        from equipoise.continuous.solvers.collocation import Collocation
        from equipoise.continuous.solvers.lattice import LatticeIteration

        game, rough = judge.game.inner, judge.payoffs.rough
        given = judge.payoffs, judge.tolerance, self.nodes, judge.start
        splines, lattices = Collocation(*given).rules(), LatticeIteration(*given).rules()
        # Splines often serve at a kink too, and a lattice finds far basins; on one axis, cheaply.
        if rough and (game.structure.stepped or game.real_size == 1):
            return judge.candidates(self, _alternating(lattices, splines))
        if rough or game.real_size == 1:
            return judge.candidates(self, _alternating(splines, lattices))
        return judge.candidates(self, chain(splines, lattices))


def _alternating(first: Rules, second: Rules) -> Rules:
    for rule in first:
        yield rule
        yield from islice(second, 1)
    yield from second
