"""Users who draw on one reservoir through wet and dry years."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box, Lottery
from equipoise.core.arguments import finite_number, positive_number, whole_number
from equipoise.core.errors import InputError


def reservoir(
    *,
    users: int = 2,
    wet_inflow: float = 2.0,
    dry_inflow: float = 0.2,
    drought_starts: float = 0.05,
    drought_ends: float = 0.1,
    evaporation: float = 0.05,
    discount: float = 0.95,
) -> ContinuousGame:
    """Users draw on one reservoir through wet and dry years, and earn the logarithm of the draw.

    The state is the water, and 1 in a wet year or 0 in a dry one.

    Args:
        users: The number of players.
        wet_inflow: The water that a wet year brings.
        dry_inflow: The water that a dry year brings.
        drought_starts: The chance that a wet year turns dry.
        drought_ends: The chance that a dry year turns wet.
        evaporation: The share of the water left that is lost.
        discount: The weight of the next year.
    """
    users = whole_number("users", users)
    dry, wet = positive_number("dry_inflow", dry_inflow), positive_number("wet_inflow", wet_inflow)
    shares = {
        "drought_starts": drought_starts,
        "drought_ends": drought_ends,
        "evaporation": evaporation,
    }
    for name, share in shares.items():
        if not 0 <= finite_number(name, share) <= 1:
            raise InputError(f"{name} must lie in [0, 1], not {share}")

    def dynamics(x: Any, drawn: Any, noise: Any) -> Lottery:
        left = (1 - evaporation) * (x[0] - drawn.sum())
        rains = jnp.where(x[1] == 1, 1 - drought_starts, drought_ends)
        return Lottery([[left + dry, 0], [left + wet, 1]], [1 - rains, rains])

    return ContinuousGame(
        rewards=lambda x, drawn, noise: jnp.log(drawn),
        dynamics=dynamics,
        constraints=lambda x, drawn: drawn.sum() - x[0],
        actions=[Box(0, np.inf, names="draw")] * users,
        states=Box(0, [np.inf, 1], integer=[False, True], names=["water", "wet"]),
        region=Box([min(dry, wet), 0], [10 * max(dry, wet), 1]),
        initial=[5 * max(dry, wet), 1],
        discount=discount,
        players=[f"user {i + 1}" for i in range(users)],
        name="reservoir",
    )
