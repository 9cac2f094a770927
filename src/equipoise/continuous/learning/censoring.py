"""Outputs that a limit has cut off, as a full reservoir's level or an empty shelf's stock.

The law behind them is simpler than what is seen, so it is fitted with the hidden values filled in
from the residuals that could have led there: Buckley and James, "Linear Regression with Censored
Data" (1979).
"""

from __future__ import annotations

import numpy as np

from equipoise.continuous.learning.units import Fitted, Problem, Units
from equipoise.core.arrays import Floats


class Censored:
    """`sides` is -1 or 1 where the true value lies at or below `seen`, or at or above; else 0.

    `completed` has those values drawn afresh at each `settle`.
    """

    def __init__(self, seen: Floats, sides: np.ndarray, rng: np.random.Generator) -> None:
        self.seen = self.completed = seen
        self._sides, self._rng, self._known = sides, rng, sides == 0

    def settle(self, features: Floats, units: Units, trust: Floats, rounds: int) -> Fitted:
        """Fill in and refit by turns. The result's errors are those of `completed`."""
        problem = Problem(features, self.completed, trust)
        fitted = problem.evaluated(units)
        for _ in range(rounds * bool(self._sides.any())):
            expected = self._fill((problem.target - fitted.errors) / trust, trust)
            problem = Problem(features, expected, trust)
            fitted = problem.descended(fitted.units, 2)
        return Problem(features, self.completed, trust).evaluated(fitted.units)

    def _fill(self, means: Floats, trust: Floats) -> Floats:
        """Draw `completed`, and return its expectation, which adds no noise to the fit."""
        errors = ((self.completed - means) * trust)[self._known]
        drawn, expected = self.seen.copy(), self.seen.copy()
        for side in -1, 1:
            own, pool = self._sides == side, np.sort(side * errors)[::-1]
            bounds = side * ((self.seen - means) * trust)[own]
            beyond = np.searchsorted(-pool, -bounds)
            picked = pool[(self._rng.random(len(beyond)) * beyond).astype(int)]
            mean = np.append(0, pool.cumsum())[beyond] / beyond.clip(1)
            for values, error in (drawn, picked), (expected, mean):
                values[own] = means[own] + side * np.where(beyond, error, bounds) / trust[own]
        self.completed, self._known = drawn, np.ones(len(drawn), bool)
        return expected
