"""Newton's method on the supports, which takes a point near an equilibrium all the way there."""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.progress import Budget
from equipoise.finite.solvers.nash.layout import Layout, normalised
from equipoise.finite.solvers.nash.newton import Linearisation
from equipoise.finite.solvers.nash.points import Point, measured

_PATIENCE = 4  # steps that may fail to halve the error
_LEAST_DAMPING = 1e-9


def finish(layout: Layout, strategies: Floats, values: Floats, budget: Budget) -> Point:
    """The best point on the way. An action leaves at chance 0, and enters when it would gain."""
    system = Linearisation(layout)
    best, best_gains = point, gains = measured(layout, strategies, values)
    patience, caution = _PATIENCE, 1e-3
    played = strategies > 0
    while patience and not best.exact and not budget.spent:
        # Ties make the conditions singular; damping picks the nearest of their solutions.
        damping = max(_LEAST_DAMPING, caution * min(best.error, 1e-2))
        with np.errstate(all="ignore"):
            rise, fall = played.astype(np.float64), np.where(played, damping, 1.0)
            system.at(point.strategies, point.values, rise, fall)
            step, change = system.solve(gains * played, system.sum_errors)
            strategies = normalised(layout, np.where(played, point.strategies + step, 0.0).clip(0))
            point, gains = measured(layout, strategies, point.values + change)
        patience -= not point.error < 0.5 * best.error
        if point.error < best.error:
            best, best_gains = point, gains
        elif not point.error < 30 * best.error:
            point, gains, caution = best, best_gains, 300 * caution
        played = (point.strategies > 0) | (~played & (gains > 0.3 * point.error))
    return best
