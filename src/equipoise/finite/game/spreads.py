"""How far apart a player's rewards lie, with and without those of another order of magnitude."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats

_OUTLIER = 1e3
_ROUNDING = 1e-14


class Spread(NamedTuple):
    """Sums of the steps between neighbouring rewards. A shift changes none of them.

    Attributes:
        whole: All steps: the range.
        ordinary: The steps from the smallest up, until one is 1,000 times all before it for each
            that is left. So a big penalty or bonus adds nothing.
        small, finest: The smaller half of those, which leaves out a ladder of penalties too; and
            the smallest.
    """

    whole: float
    ordinary: float
    small: float
    finest: float


def spread_of(rewards: Floats, *, ends: bool) -> Spread:
    """Where play `ends`, it pays 0 from then on, so 0 counts as a reward."""
    levels = np.unique(np.append(rewards, 0.0) if ends else rewards)
    whole, steps = float(levels[-1] - levels[0]), np.diff(levels)
    # 0.1 + 0.2 beside 0.3 is no step, and neither is their difference beside 0.
    steps = np.sort(steps[steps > _ROUNDING * np.abs(levels[1:])])
    if not len(steps):
        return Spread(whole, whole, whole, whole)
    steps = steps[steps > _ROUNDING * steps[(len(steps) - 1) // 2]]
    totals = steps.cumsum()
    leaps = np.flatnonzero(steps[1:] >= _OUTLIER * totals[:-1] * np.arange(len(steps) - 1, 0, -1))
    ordinary = float(totals[leaps[0]]) if len(leaps) else whole
    small = min(ordinary, float(totals[max(len(steps) // 2 - 1, 0)]))
    return Spread(whole, ordinary, small, float(steps[0]))
