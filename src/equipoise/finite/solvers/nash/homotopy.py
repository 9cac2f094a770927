"""The barrier homotopy: a path from a known point to an equilibrium of any finite game.

On the path each action's chance times its slack equals `barrier` times the action's weight in a
prior. A large barrier has one solution, near the prior; as it falls to 0 the gap falls with it.
For a generic prior the path is smooth, but it folds, so it is followed by its length in the
logarithms of the chances and of the barrier. A bonus for entropy leads it to a logit equilibrium.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.solvers.layout import Layout
from equipoise.finite.solvers.nash.newton import Linearisation
from equipoise.finite.solvers.nash.symmetry import Symmetry

_AIM = 0.15  # the first correction that step lengths are tuned to
_SHORTEST = 1e-7
_LONGEST = 4.0
_POLISHES = 30


class Move(NamedTuple):
    """Newton's step at a fixed barrier, and the derivatives by the barrier's logarithm."""

    step: Floats  # of the place, without the barrier
    change: Floats  # of the values
    direction: Floats
    drift: Floats


class Barrier:
    """The path's conditions. A *place* holds the logarithms of the chances, then of the barrier.

    Attributes:
        orientation: The sign of the last determinant, or 0 where it says nothing about folds.
    """

    def __init__(
        self,
        game: FiniteGame,
        layout: Layout,
        prior: Floats,
        symmetry: Symmetry | None = None,
        scale: float = 0.0,
    ) -> None:
        self.game, self.layout, self.prior, self.system = game, layout, prior, Linearisation(layout)
        self._symmetry, self._scale, self.orientation = symmetry, scale, 0

    def origin(self) -> tuple[Floats, Floats]:
        """A place and values near the beginning of the path."""
        layout = self.layout
        extent = max(1.0, float(np.abs(layout.rewards).max()), 3 * self._scale)
        barrier = 30 * extent / self.game.rates.min()
        return np.log(np.append(self.prior, barrier)), layout.zero_values()

    def strategies(self, place: Floats) -> Floats:
        return self.layout.normalised(np.exp(place[: len(self.prior)]))

    def move(self, place: Floats, values: Floats) -> Move:
        system, logarithms = self.system, place[: len(self.prior)]
        strategies, barrier = np.exp(logarithms), np.exp(place[-1])
        slacks = barrier * self.prior / strategies
        system.at(strategies, values, strategies, slacks + self._scale)
        # Less the barrier, the slacks average 0, so that `values` are those of the strategies.
        slacks -= barrier
        errors = system.action_errors + slacks - self._scale * logarithms
        step, change = system.solve(errors, system.sum_errors)
        direction, drift = system.solve(slacks, np.zeros_like(values))
        # The sign also changes where a lopsided branch leaves a symmetric path.
        self.orientation = system.orientation * (system.factored and self._symmetry is None)
        if (symmetry := self._symmetry) is None:
            return Move(step, change, direction, drift)
        slots, tied = symmetry.slots, symmetry.tied
        return Move(step[slots], tied(change), direction[slots], tied(drift))

    def polished(self, place: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Newton's method at this barrier."""
        for _ in range(_POLISHES):
            with np.errstate(all="ignore"):
                step, change, *_ = self.move(place, values)
            if not np.isfinite(size := np.abs(step).max()):
                break
            place, values = place + np.append(step.clip(-_LONGEST, 2), 0.0), values + change
            if size < 1e-6:
                break
        return place, values


def follow_path(path: Barrier) -> Iterator[tuple[Floats, Floats]]:
    """The place and the values after each attempted step, until the path is lost."""
    place, values = path.origin()
    tangent, drift = np.append(np.zeros(len(place) - 1), -1.0), np.zeros_like(values)
    length, boldest, orientation = 0.0, 2.0, 0
    while True:
        with np.errstate(all="ignore"):
            guess = place + length * tangent, values + length * drift
            moved = _correct(path, *guess, tangent, min(5e-3, 1e-5 + 0.01 * length))
        if moved is not None:
            new_place, new_values, direction, new_drift, strain = moved
            turn = direction @ tangent / math.sqrt((direction @ direction) * (tangent @ tangent))
            # The determinant changes sign exactly at folds; if not, the step left the path.
            side = path.orientation * (1 if turn > 0 else -1) or 1
            if (abs(turn) > 0.5 or not length) and side != -orientation:
                scale = math.copysign(1 / np.abs(direction).max(), turn)
                place, values, orientation = new_place, new_values, side
                tangent, drift = scale * direction, scale * new_drift
                growth = min(boldest, max(0.5, math.sqrt(_AIM / (strain + 1e-9))))
                length = min(_LONGEST, length * growth) or 1.0
            else:
                moved = None
        boldest = 1.0 if moved is None else 2.0
        if moved is None and (length := length / 2.5) < _SHORTEST:
            return
        yield place, values


def _correct(
    path: Barrier, place: Floats, values: Floats, tangent: Floats, close: float
) -> tuple[Floats, Floats, Floats, Floats, float] | None:
    """Newton's method back to the path, at right angles to the tangent, until it is `close`.

    Gives the place, the values, their derivatives by the barrier's logarithm, and the size of the
    first correction; or None where the corrections do not shrink.
    """
    limit, strain = 1.5, 0.0
    for _ in range(6):
        step, change, direction, drift = path.move(place, values)
        direction = np.append(direction, 1.0)
        along = -(step @ tangent[:-1]) / (direction @ tangent)
        step = np.append(step, 0.0) + along * direction
        size = float(np.abs(step).max())
        if not size < limit:
            return None
        place, values, strain = place + step, values + change + along * drift, strain or size
        if size < close:
            return place, values, direction, drift, strain
        limit = 0.7 * size
    return None
