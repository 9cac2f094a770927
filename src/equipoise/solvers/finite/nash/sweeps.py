"""Value iteration in which each state plays an equilibrium of its one-shot game.

It need not converge, but it mostly does, in time that is linear in the size of the game.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from equipoise.arrays import Floats
from equipoise.solvers.finite.nash.layout import Layout, zero_values
from equipoise.solvers.finite.nash.points import Point, gap_limit
from equipoise.solvers.finite.nash.selection import Selection

_RIVALS = 4
TOP, LOW, GROW, WHIM, FADE = 1.0, 0.1, 1.1, 0.1, 0.97


def sweep(
    layout: Layout, rng: np.random.Generator, start: Floats | None
) -> Iterator[tuple[Point, bool]]:
    """After each sweep, without end: the point, and whether any state's supports changed."""
    selection = Selection(layout, rng, start)
    values = zero_values(layout)
    steps, unrest = np.full(values.shape[1], TOP), np.zeros(values.shape[1])
    previous = np.zeros_like(values)
    while True:
        # A state that switches again and again is in a cycle, which chance may break.
        selection.update(values, _RIVALS, WHIM * (unrest - 2).clip(0))
        unrest = FADE * unrest + selection.switched
        error = gap_limit(layout, selection.best, selection.earned)
        yield Point(selection.strategies.copy(), values, error), bool(selection.switched.any())
        # Where play never ends, a change that all states share is known to repeat for ever.
        shared = 0.0 if layout.can_end else selection.earned.mean(axis=1, keepdims=True)
        change = selection.earned - shared
        overshot = (change * previous).sum(axis=0) < -0.3 * (previous * previous).sum(axis=0)
        steps = np.where(overshot, 0.5 * steps, GROW * steps).clip(LOW, TOP)
        values = values + steps * change + shared / (1 - layout.discounts[:, None])
        previous = change
