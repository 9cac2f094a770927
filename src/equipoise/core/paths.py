"""The record of simulated play."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from equipoise.core.arrays import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Paths:
    """Runs of play, as `simulate` returns them.

    Once a run has ended, its states and actions are -1 (finite) or NaN (continuous).

    Attributes:
        states: Indices (runs, steps + 1) in a finite game; (runs, steps + 1, S) in a continuous
            one.
        actions: Indices (runs, steps, N) in a finite game; (runs, steps, A) in a continuous one.
        rewards: (runs, steps, N), noise included.
        returns: (runs, N): the discounted sums of `rewards`, and of any terminal reward.
    """

    states: np.ndarray
    actions: np.ndarray
    rewards: Floats
    returns: Floats
