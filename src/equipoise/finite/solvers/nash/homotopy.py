"""The barrier homotopy: a path from a known point to an equilibrium of any finite game.

On the path each action's chance times its slack equals `barrier` times the action's weight in a
prior. A large barrier has one solution, near the prior; as it falls to 0 the gap falls with it.
For a generic prior the path is smooth, but it folds, so it is followed by its length in the
logarithms of the chances and of the barrier.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite.solvers.layout import Layout
from equipoise.finite.solvers.nash.newton import Linearisation

_AIM = 0.15  # the first correction that step lengths are tuned to
_SHORTEST = 1e-7
_LONGEST = 4.0


def follow_path(layout: Layout, prior: Floats) -> Iterator[tuple[float, Floats, Floats]]:
    """The barrier, strategies and values after each attempted step, until the path is lost."""
    system = Linearisation(layout)
    values = layout.zero_values()
    # A place holds the logarithms of the chances, then that of the barrier.
    extent = max(1.0, float(np.abs(layout.rewards).max()))
    place = np.log(np.append(prior, 30 * extent / (1 - layout.discounts.max())))
    tangent, drift = np.append(np.zeros_like(prior), -1.0), np.zeros_like(values)
    length, boldest, orientation = 0.0, 2.0, 0
    while True:
        with np.errstate(all="ignore"):
            guess = place + length * tangent, values + length * drift
            moved = _correct(system, prior, *guess, tangent, min(5e-3, 1e-5 + 0.01 * length))
        if moved is not None:
            new_place, new_values, direction, new_drift, strain = moved
            turn = direction @ tangent / math.sqrt((direction @ direction) * (tangent @ tangent))
            # The determinant changes sign exactly at folds; if not, the step left the path.
            side = system.orientation * (1 if turn > 0 else -1) if system.factored else 1
            if abs(turn) > 0.5 and side != -orientation:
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
        yield math.exp(place[-1]), np.exp(place[:-1]), values


def _correct(
    system: Linearisation,
    prior: Floats,
    place: Floats,
    values: Floats,
    tangent: Floats,
    close: float,
) -> tuple[Floats, Floats, Floats, Floats, float] | None:
    """Newton's method back to the path, at right angles to the tangent, until it is `close`.

    Gives the place, the values, their derivatives by the barrier's logarithm, and the size of the
    first correction; or None where the corrections do not shrink.
    """
    limit, strain = 1.5, 0.0
    level = np.zeros_like(values)
    for _ in range(6):
        strategies, barrier = np.exp(place[:-1]), np.exp(place[-1])
        slacks = barrier * prior / strategies
        system.at(strategies, values, strategies, slacks)
        # Less the barrier, the slacks average 0, so that `values` are those of the strategies.
        slacks -= barrier
        step, change = system.solve(system.action_errors + slacks, system.sum_errors)
        direction, drift = system.solve(slacks, level)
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
