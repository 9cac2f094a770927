"""The quality ladder of Pakes and McGuire (RAND Journal of Economics, 1994), without entry."""

from __future__ import annotations

from itertools import combinations_with_replacement, product
from math import comb
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy.special import wrightomega

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box, Lottery
from equipoise.core.arguments import finite_number, positive_number, whole_number
from equipoise.core.arrays import Floats
from equipoise.core.errors import InputError

_MOST_FIRMS, _MOST_INDUSTRIES = 8, 1_000_000


def quality_ladder(
    *,
    firms: int = 2,
    levels: int = 18,
    power: float = 3.0,
    decay: float = 0.7,
    market: float = 5.0,
    cost: float = 5.0,
    discount: float = 0.925,
) -> ContinuousGame:
    """Firms invest in the quality of their products, and sell them at Bertrand prices.

    The state is each firm's quality, a whole number, and the actions are the investments. Demand is
    logit. It is the model of Pakes and McGuire (1994), without entry.

    Args:
        firms: The number of players, at most 8.
        levels: The highest quality.
        power: Investing u gains a level with the chance `power * u / (1 + power * u)`.
        decay: The chance that all firms lose a level.
        market: The size of the market.
        cost: The cost of making a unit.
        discount: The weight of the next step.
    """
    firms, levels = whole_number("firms", firms), whole_number("levels", levels, least=2)
    if firms > _MOST_FIRMS or comb(levels + firms - 1, firms) > _MOST_INDUSTRIES:
        raise InputError(
            f"{firms} firms of {levels} levels are too many: the limits are {_MOST_FIRMS} firms, "
            f"and {_MOST_INDUSTRIES:,} states apart from the order of the firms"
        )
    power, market = positive_number("power", power), positive_number("market", market)
    if not 0 <= finite_number("decay", decay) <= 1:
        raise InputError(f"decay is a chance, so it must lie in [0, 1], not {decay}")

    # Profits are kept for sorted levels alone, which the combinatorial number system counts.
    order = np.arange(firms)
    counts = np.array([[comb(level + k, k + 1) for k in order] for level in range(levels)])
    industries = np.array(list(combinations_with_replacement(range(levels), firms)))
    industries = industries[np.argsort(counts[industries, order].sum(axis=1))]
    profits = market * _bertrand_profits(industries + 1.0, finite_number("cost", cost))
    down, *ups = np.array(list(product((0, 1), repeat=firms + 1))).T
    up = np.column_stack(ups)

    def rewards(x: Any, u: Any, noise: Any) -> Any:
        distinct = x * firms + order
        rank = (distinct < distinct[:, None]).sum(axis=1)
        industry = jnp.asarray(counts)[x.astype(int) - 1, rank].sum()
        return jnp.asarray(profits)[industry, rank] - u

    def dynamics(x: Any, u: Any, noise: Any) -> Lottery:
        success = power * u / (1 + power * u)
        chances = np.where(down, decay, 1 - decay)
        for firm in order:
            chances = chances * jnp.where(ups[firm], success[firm], 1 - success[firm])
        return Lottery(jnp.clip(x + up - down[:, None], 1, levels), chances)

    return ContinuousGame(
        rewards=rewards,
        dynamics=dynamics,
        actions=[Box(0, np.inf, names="investment")] * firms,
        states=Box(1, levels, integer=True, names=[f"quality {i + 1}" for i in order]),
        initial=[min(4, levels)] * firms,
        discount=discount,
        players=[f"firm {i + 1}" for i in order],
        name="quality-ladder",
    )


def _bertrand_profits(level: Floats, cost: float) -> Floats:
    """For each customer. Best replies in the markups are a contraction."""
    saturated = 12 + np.log(2 - np.exp(16 - 3 * np.maximum(level, 6)))
    surplus = np.where(level <= 5, 3 * level - 4, saturated) - cost
    markup, change = np.ones_like(level), np.inf
    while change > 1e-12:
        appeal = np.exp(surplus - markup)
        others = 1 + appeal @ (1 - np.eye(level.shape[1]))
        reply = 1 + wrightomega(surplus - 1 - np.log(others))
        markup, change = reply, np.abs(reply / markup - 1).max()
    return markup - 1
