"""Learning by doing (Besanko, Doraszelski, Kryukov and Satterthwaite, Econometrica, 2010)."""

from __future__ import annotations

from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box, Lottery
from equipoise.core.arguments import finite_number, whole_number
from equipoise.core.errors import InputError


def learning_by_doing(
    *,
    progress: float = 0.85,
    forgetting: float = 0.0275,
    levels: int = 30,
    plateau: int = 15,
    discount: float = 1 / 1.05,
) -> ContinuousGame:
    """Two firms set prices for one sale a step, from which the seller gains a unit of know-how.

    The state is each firm's know-how, a whole number. A price may be negative. There are often
    several equilibria.

    Args:
        progress: The cost starts at 10, and each doubling of know-how multiplies it by this.
        forgetting: Each unit of know-how adds this hazard of losing one.
        levels: The most know-how.
        plateau: The know-how beyond which the cost falls no further.
        discount: The weight of the next step.
    """
    levels, plateau = whole_number("levels", levels, least=2), whole_number("plateau", plateau)
    if not 0 < finite_number("progress", progress) <= 1:
        raise InputError(f"progress must lie in (0, 1], not {progress}")
    if not 0 <= finite_number("forgetting", forgetting) <= 1:
        raise InputError(f"forgetting is a chance, so it must lie in [0, 1], not {forgetting}")
    events = np.array(list(product((0, 1), repeat=3)))
    seller, forgets = events[:, 0], events[:, 1:]

    def shares(prices: Any) -> Any:
        return jax.nn.sigmoid(prices[::-1] - prices)

    def rewards(x: Any, prices: Any, noise: Any) -> Any:
        return shares(prices) * (prices - 10 * jnp.minimum(x, plateau) ** np.log2(progress))

    def dynamics(x: Any, prices: Any, noise: Any) -> Lottery:
        keeps = (1 - forgetting) ** x
        chances = shares(prices)[seller] * jnp.where(forgets, 1 - keeps, keeps).prod(axis=1)
        return Lottery(jnp.clip(x + np.eye(2)[seller] - forgets, 1, levels), chances)

    return ContinuousGame(
        rewards=rewards,
        dynamics=dynamics,
        actions=[Box(-np.inf, np.inf, names="price")] * 2,
        states=Box(1, levels, integer=True, names=["know-how 1", "know-how 2"]),
        initial=[1, 1],
        discount=discount,
        players=["firm 1", "firm 2"],
        name="learning-by-doing",
    )
