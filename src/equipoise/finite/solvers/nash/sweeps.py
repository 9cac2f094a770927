"""Value iteration in which each state plays an equilibrium of its one-shot game.

A sweep takes time linear in the size of the game. The sweeps need not settle: a state that
switches equilibrium can make others switch. Short steps keep such chains short.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite import evaluation
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.solvers.layout import Layout, joint_policy
from equipoise.finite.solvers.nash.selection import Selection
from equipoise.finite.solvers.nash.stage import Point, gap_limit

_RIVALS = 4
_FIRST_PACE = 0.35
_EPOCH = 16  # sweeps between corrections of the slow modes


def sweep(
    game: FiniteGame, layout: Layout, selection: Selection, length: int, start: Floats | None = None
) -> Iterator[Point]:
    """The point after each of `length` sweeps, from the values `start` or from 0.

    Steps are whole while the error falls fast. Otherwise they shrink to a pace that falls
    ninefold over the run, and further in a state that overshoots.
    """
    previous = layout.zero_values()
    values = previous if start is None else start
    steps = np.ones(values.shape[1])
    slow_modes, longest, error = _SlowModes(game, layout), 1.0, np.inf
    for count in range(1, length + 1):
        if selection.symmetry is not None:
            values = selection.symmetry.tied(values)
        selection.update(values, _RIVALS)
        earlier, error = error, gap_limit(layout, selection.best, selection.earned)
        yield Point(selection.strategies.copy(), values, error)
        # Where play never ends, a change that all states share is known to repeat for ever.
        shared = 0.0 if layout.can_end else selection.earned.mean(axis=1, keepdims=True)
        change = selection.earned - shared
        pace = _FIRST_PACE / (1 + 8 * count / length)
        if error > 0.7 * earlier:
            longest = max(pace, 0.85 * longest)
        overshot = (change * previous).sum(axis=0) < -0.3 * (previous * previous).sum(axis=0)
        steps = np.where(overshot, 0.5 * steps, 1.1 * steps).clip(pace / 4, longest)
        values = values + steps * change + shared / game.rates[:, None]
        previous = change
        slow_modes.add(selection.strategies, change)
        if count % _EPOCH == 0:
            values = values + slow_modes.correction()


class _SlowModes:
    """Sweeps take about 1 / (1 - discount) steps to move the values of a closed set of states.

    Evaluating the mean recent policy moves them at once. That policy may not last, so the move
    is limited, and the limit grows only while successive moves agree.
    """

    def __init__(self, game: FiniteGame, layout: Layout) -> None:
        self._game, self._layout = game, layout
        self._strategies, self._changes = np.zeros(layout.slots[-1]), layout.zero_values()
        self._previous, self._radius = layout.zero_values(), 1.0

    def add(self, strategies: Floats, change: Floats) -> None:
        self._strategies += strategies / _EPOCH
        self._changes += change / _EPOCH

    def correction(self) -> Floats:
        chain = evaluation.chain(self._game, joint_policy(self._layout, self._strategies))
        move = np.stack(
            [
                evaluation.discounted_sum(chain, discount, change, accuracy=1e-6)
                for discount, change in zip(self._layout.discounts, self._changes, strict=True)
            ]
        )
        self._strategies[:] = self._changes[:] = 0
        if not self._layout.can_end:
            move -= move.mean(axis=1, keepdims=True)
        size, previous, self._previous = np.abs(move).max(), self._previous, move
        if (move * previous).sum() > 0.7 * np.linalg.norm(move) * np.linalg.norm(previous):
            self._radius = min(4 * self._radius, max(size, self._radius))
        else:
            self._radius = max(0.03, min(self._radius, size) / 4)
        return move * (self._radius / max(size, 2 * self._radius))
