"""Households that charge their cars through one feeder."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box
from equipoise.core.arguments import positive_number, whole_number

_HOURS = 24


def fleet_charging(
    *,
    homes: int = 30,
    feeder: float = 3.0,
    top_draw: float = 7.0,
    price_slope: float = 0.03,
    wear: float = 0.005,
    seed: int = 0,
) -> ContinuousGame:
    """Homes charge their cars over 24 hours through one feeder. Ask for `OpenLoopNash()`.

    The state is the charges, and the actions are the draws. Each car needs 15 to 30 by the end.

    Args:
        homes: The number of players.
        feeder: The feeder carries this much for each home, less their other load.
        top_draw: The most that a home draws in an hour.
        price_slope: The price follows the other load, and rises by this times the mean draw.
        wear: A home also pays this times its squared draw.
        seed: It draws the prices and the needs.
    """
    homes, wear = whole_number("homes", homes), positive_number("wear", wear)
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    other_load = 1.1 + 0.7 * np.cos((np.arange(_HOURS) - 7) * np.pi / 12)
    prices = 0.05 + 0.12 * other_load + 0.03 * rng.random(_HOURS)
    room = homes * (positive_number("feeder", feeder) - other_load)
    slope, needs = positive_number("price_slope", price_slope) / homes, rng.uniform(15, 30, homes)

    def rewards(charge: Any, draw: Any, noise: Any, t: Any) -> Any:
        return -(jnp.asarray(prices)[t] + slope * draw.sum()) * draw - wear * draw**2

    def constraints(charge: Any, draw: Any, t: Any) -> Any:
        lacking = jnp.where(t == _HOURS - 1, needs - charge - draw, -1.0)
        return jnp.append(draw.sum() - jnp.asarray(room)[t], lacking)

    return ContinuousGame(
        rewards=rewards,
        dynamics=lambda charge, draw, noise: charge + draw,
        constraints=constraints,
        actions=[Box(0, positive_number("top_draw", top_draw), names="draw")] * homes,
        states=Box(0, np.inf, names=[f"charge {i + 1}" for i in range(homes)]),
        initial=np.zeros(homes),
        horizon=_HOURS,
        discount=1,
        players=[f"home {i + 1}" for i in range(homes)],
        name="fleet-charging",
    )
