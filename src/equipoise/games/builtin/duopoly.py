"""A linear-quadratic duopoly in which changing output is costly."""

from __future__ import annotations

import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box, Normal
from equipoise.core.arguments import finite_number, positive_number


def duopoly(
    *,
    intercept: float = 10.0,
    slope: float = 2.0,
    adjustment: float = 12.0,
    shock: float = 0.0,
    discount: float = 0.96,
) -> ContinuousGame:
    """Two firms adjust their outputs at a cost: a linear-quadratic game with a potential.

    The state is the two outputs, and each firm's action is the change in its own.

    Args:
        intercept: The price is `intercept - slope * total output`.
        slope: That slope.
        adjustment: A firm that changes its output by u pays `adjustment * u**2`.
        shock: The standard deviation of normal noise on each output.
        discount: The weight of the next step.
    """
    intercept, slope = positive_number("intercept", intercept), positive_number("slope", slope)
    adjustment = positive_number("adjustment", adjustment)
    return ContinuousGame(
        rewards=lambda q, u, noise: q * (intercept - slope * q.sum()) - adjustment * u**2,
        dynamics=lambda q, u, noise: q + u + noise,
        actions=[Box(-np.inf, np.inf)] * 2,
        states=Box(-np.inf, np.inf),
        region=Box(0, 0.6 * intercept / slope),
        noise=Normal([0, 0], finite_number("shock", shock)),
        initial=[1.0, 1.0],
        discount=discount,
        players=["firm 1", "firm 2"],
        name="duopoly",
    )
