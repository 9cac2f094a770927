"""The record of simulated play."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from equipoise.core.arrays import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Paths:
    """Runs of play.

    Attributes
    ----------
    states
        Finite: (runs, steps + 1) indices, -1 once play has ended. Continuous: (runs, steps + 1, S).
    actions
        Finite: (runs, steps, N) indices, -1 once play has ended. Continuous: (runs, steps, A).
        Continuous states and actions are NaN once play has ended.
    rewards
        (runs, steps, N), noise included.
    returns
        (runs, N), the discounted sums of `rewards`.
    """

    states: np.ndarray
    actions: np.ndarray
    rewards: Floats
    returns: Floats
