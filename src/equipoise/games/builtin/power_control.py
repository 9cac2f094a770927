"""Battery-limited transmitters that share one fading channel."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box, Uniform
from equipoise.core.arguments import finite_number, positive_number, whole_number


def power_control(
    *,
    users: int = 2,
    battery: float = 5.0,
    top_power: float = 2.0,
    recharge: float = 0.1,
    signal: float = 0.5,
    reserve: float = 0.02,
    discount: float = 0.9,
) -> ContinuousGame:
    """Each user spends charge to transmit, and the others hear that as interference.

    The state is the charges, and the actions are the powers sent. A user earns its rate, log(1 +
    own received power / (1 + the others')).

    Args:
        users: The number of players.
        battery: The full charge.
        top_power: The most power that a user sends in a step.
        recharge: Between steps a battery regains this share of what it lacks.
        signal: Received power is the power sent, times this, times a gain uniform on [0.5, 1.5].
        reserve: A user also earns this times its charge.
        discount: The weight of the next step.
    """
    users = whole_number("users", users)
    battery, signal = positive_number("battery", battery), positive_number("signal", signal)
    recharge, reserve = finite_number("recharge", recharge), finite_number("reserve", reserve)

    def rewards(charge: Any, power: Any, gain: Any) -> Any:
        received = gain * power
        heard = 1 + received.sum()
        return jnp.log(heard) - jnp.log(heard - received) + reserve * charge

    return ContinuousGame(
        rewards=rewards,
        dynamics=lambda charge, power, gain: (1 - recharge) * (charge - power) + recharge * battery,
        constraints=lambda charge, power: power - charge,
        actions=[Box(0, positive_number("top_power", top_power))] * users,
        states=Box(0, battery),
        noise=Uniform(0.5 * signal, np.full(users, 1.5 * signal)),
        initial=np.full(users, battery),
        discount=discount,
        players=[f"user {i + 1}" for i in range(users)],
        name="power-control",
    )
