"""Homes whose batteries shift their purchases away from the dear hours of the day."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box, numbers
from equipoise.core.arguments import positive_number, whole_number
from equipoise.core.errors import InputError


def home_batteries(
    *,
    homes: int = 2,
    prices: Sequence[float] = (0.6, 0.8, 1.1, 0.9, 1.6, 1.0),
    demand: float | Sequence[float] = 1.0,
    capacity: float = 4.0,
    price_slope: float = 0.1,
    wear: float = 0.1,
    reserve: float = 0.02,
    discount: float = 0.98,
) -> ContinuousGame:
    """Homes charge and discharge their batteries under prices that repeat each day.

    The state is the charges. Each home chooses its charging, which may be negative, and buys that
    plus its demand. The game has a period, so a policy is `policy(x, t)`.

    Args:
        homes: The number of players.
        prices: The base price at each step of the day.
        demand: Each home's use: one number, or one for each step.
        capacity: A battery's full charge.
        price_slope: The price rises by this times all purchases.
        wear: A home pays this times the square of its charging.
        reserve: It also pays this times its squared distance from half its `capacity`.
        discount: The weight of the next step.
    """
    homes, capacity = whole_number("homes", homes), positive_number("capacity", capacity)
    tariff, needs = np.atleast_1d(numbers("prices", prices)), numbers("demand", demand)
    if tariff.ndim != 1 or needs.shape not in ((), tariff.shape):
        raise InputError("prices must be a flat list, and demand one number or one for each price")
    needs = np.broadcast_to(needs, tariff.shape).copy()
    price_slope, wear = positive_number("price_slope", price_slope), positive_number("wear", wear)
    reserve = positive_number("reserve", reserve)

    def rewards(charge: Any, charging: Any, noise: Any, t: Any) -> Any:
        bought = jnp.asarray(needs)[t] + charging
        price = jnp.asarray(tariff)[t] + price_slope * bought.sum()
        return -price * bought - wear * charging**2 - reserve * (charge - capacity / 2) ** 2

    return ContinuousGame(
        rewards=rewards,
        dynamics=lambda charge, charging, noise: charge + charging,
        actions=[Box(-capacity, capacity, names="charging")] * homes,
        states=Box(0, capacity, names=[f"charge {i + 1}" for i in range(homes)]),
        initial=np.full(homes, capacity / 2),
        period=len(tariff),
        discount=discount,
        players=[f"home {i + 1}" for i in range(homes)],
        name="home-batteries",
    )
