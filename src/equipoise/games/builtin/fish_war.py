"""The great fish war, whose potential optimum and Nash equilibrium have closed forms."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box, Uniform
from equipoise.core.arguments import finite_number, whole_number
from equipoise.core.errors import InputError


def fish_war(
    *, players: int = 2, growth: float = 0.5, shock: float = 0.0, discount: float = 0.9
) -> ContinuousGame:
    """Countries fish one stock, and each earns the logarithm of its catch.

    The state is the stock, which starts at 1, and the actions are the catches.

    Args:
        players: The number of countries.
        growth: What is left grows to this power, which lies between 0 and 1.
        shock: It is then multiplied by a factor uniform on [1 - shock, 1 + shock].
        discount: The weight of the next step.
    """
    players = whole_number("players", players)
    if not 0 < finite_number("growth", growth) < 1:
        raise InputError(f"growth must lie between 0 and 1, not {growth}")
    if not 0 <= finite_number("shock", shock) < 1:
        raise InputError(f"shock must lie in [0, 1), not {shock}")
    return ContinuousGame(
        rewards=lambda x, u, factor: jnp.log(u),
        dynamics=lambda x, u, factor: factor * (x - u.sum()) ** growth,
        constraints=lambda x, u: u.sum() - x,
        actions=[Box(0, np.inf)] * players,
        states=Box(0, np.inf),
        region=Box(0.05, 1),
        noise=Uniform(1 - shock, 1 + shock),
        initial=[1.0],
        discount=discount,
        players=[f"country {i + 1}" for i in range(players)],
        name="fish-war",
    )
