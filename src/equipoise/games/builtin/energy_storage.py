"""Households with batteries that buy energy at a price which rises with their total demand."""

from __future__ import annotations

from typing import Any

import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box, Uniform
from equipoise.core.arguments import finite_number, positive_number, whole_number


def energy_storage(
    *,
    households: int = 2,
    capacity: float = 4.0,
    demand: float = 1.0,
    swing: float = 0.5,
    base_price: float = 1.0,
    price_slope: float = 0.5,
    comfort: float = 0.1,
    feeder: float = 1.75,
    discount: float = 0.9,
) -> ContinuousGame:
    """Each household buys energy into its battery, and a random demand drains it.

    The state is the charges, and the actions are the purchases. Demand must be met whatever it is,
    so a low battery forces a purchase.

    Args:
        households: The number of players.
        capacity: A battery's full charge.
        demand: Each household's mean demand in a step.
        swing: Demand is uniform within this much of its mean.
        base_price: The price is `base_price + price_slope * total purchase`.
        price_slope: That slope.
        comfort: A household pays this times the squared shortfall of its charge from `capacity`.
        feeder: The shared feeder carries at most this much per household.
        discount: The weight of the next step.
    """
    households = whole_number("households", households)
    capacity, feeder = positive_number("capacity", capacity), positive_number("feeder", feeder)
    demand, swing = positive_number("demand", demand), finite_number("swing", swing)
    base_price = finite_number("base_price", base_price)
    price_slope = positive_number("price_slope", price_slope)
    comfort = finite_number("comfort", comfort)

    def rewards(charge: Any, bought: Any, used: Any) -> Any:
        price = base_price + price_slope * bought.sum()
        return -price * bought - comfort * (capacity - charge) ** 2

    return ContinuousGame(
        rewards=rewards,
        dynamics=lambda charge, bought, used: charge + bought - used,
        constraints=lambda charge, bought: bought.sum() - feeder * households,
        actions=[Box(0, capacity)] * households,
        states=Box(0, capacity),
        noise=Uniform(demand - swing, np.full(households, demand + swing)),
        initial=np.full(households, capacity / 2),
        discount=discount,
        players=[f"household {i + 1}" for i in range(households)],
        name="energy-storage",
    )
