"""Strategies with a guess at their values, and how far they may be from an equilibrium."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.kernels import kernel
from equipoise.finite.solvers.nash.layout import Layout, first_slots
from equipoise.finite.solvers.nash.stage import continuations


class Point(NamedTuple):
    """`error` is an upper limit on the gap. It steers the search and certifies nothing."""

    strategies: Floats
    values: Floats
    error: float

    @property
    def exact(self) -> bool:
        """Whether little but rounding is left of the error."""
        return self.error <= 1e-13 + 4e-15 * np.abs(self.values).max()


def better(one: Point, other: Point) -> Point:
    return other if other.error < one.error else one


def measured(layout: Layout, strategies: Floats, values: Floats) -> tuple[Point, Floats]:
    """The point with its error; and by slot, what the action earns over its player's value."""
    gains = _advantages(layout, continuations(layout, values), strategies, values)
    starts = first_slots(layout)
    best = np.maximum.reduceat(gains, starts).reshape(values.T.shape).T
    earned = np.add.reduceat(gains * strategies, starts).reshape(values.T.shape).T
    return Point(strategies, values, gap_limit(layout, best, earned)), gains


def gap_limit(layout: Layout, best: Floats, earned: Floats) -> float:
    """A limit on the gap, from the (N, S) advantages of the best actions and of those played.

    Deviating earns at most the largest of `best` a step, and staying at least the least of
    `earned`; so the values need not be exact. Ended play has the advantage 0.
    """
    most = best.max(axis=1, initial=0.0 if layout.can_end else -np.inf)
    least = earned.min(axis=1, initial=0.0 if layout.can_end else np.inf)
    return float((most - least).max())


@kernel
def _advantages(layout: Layout, following: Floats, strategies: Floats, values: Floats) -> Floats:
    players, states = values.shape
    choices = layout.choices
    gains = np.zeros(len(strategies))
    for state in range(states):
        first = layout.slots[state]
        for row in range(layout.offsets[state], layout.offsets[state + 1]):
            for i in range(players):
                gain = following[row, i] - values[i, state] + layout.rewards[row, i]
                for j in range(players):
                    if j != i:
                        gain *= strategies[first + choices[row, j]]
                gains[first + choices[row, i]] += gain
    return gains
