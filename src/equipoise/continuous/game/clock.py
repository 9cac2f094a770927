"""How a game counts its steps, and how long its play lasts."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from equipoise.core.arguments import whole_number
from equipoise.core.arrays import Floats
from equipoise.core.errors import InputError
from equipoise.core.game import horizon

MOST_STEPS = 50_000


class Clock(NamedTuple):
    """The last entry of an inner state: the step, below `steps`, or `steps` once play has ended.

    A game that only has a `Lottery` is "untimed", with one step that repeats.
    """

    kind: Literal["horizon", "period", "untimed"]
    steps: int

    @property
    def timed(self) -> bool:
        return self.kind != "untimed"


def clock_of(horizon: object, period: object) -> Clock | None:
    if horizon is not None and period is not None:
        raise InputError(
            "give horizon or period, not both; with a horizon, count seasons as t % period"
        )
    if horizon is None and period is None:
        return None
    kind: Literal["horizon", "period"] = "period" if horizon is None else "horizon"
    steps = whole_number(kind, period if horizon is None else horizon)
    if steps > MOST_STEPS:
        raise InputError(f"{kind} must be at most {MOST_STEPS:,}, not {steps:,}")
    return Clock(kind, steps)


class Duration(NamedTuple):
    """`weights[t]` is the discount of step t times the chance that play lasts so long.

    Past the last of them, weights fall by `rate` a step.
    """

    weights: Floats
    rate: float

    @property
    def length(self) -> float:
        """The sum of all weights: 1 / (1 - discount) where play goes on for ever."""
        return self.left(0)

    def left(self, step: int) -> float:
        """The sum of the weights from this step on, over its own."""
        later = self.weights[min(step, len(self.weights) - 1) :]
        return float((later.sum() + later[-1] * self.rate / (1 - self.rate)) / later[0])

    def steps_until(self, remainder: float) -> int:
        """The steps after which only this share of the weight is left; all, if play must end."""
        if not self.rate:
            return len(self.weights)
        if self.weights[-1] < remainder:
            return int(np.argmax(self.weights < remainder))
        return len(self.weights) - 1 + horizon(self.rate, remainder / self.weights[-1])

    def for_good(self, discount: float, steps: int) -> Floats:
        """The discounts of so many steps, where the last stands for all later ones."""
        discounts = discount ** np.arange(steps, dtype=float)
        discounts[-1] *= self.left(steps - 1)
        return discounts
