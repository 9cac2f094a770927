"""Seeded continuous games whose equilibria and gains have closed forms."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.optimize import brentq

import equipoise as eq
from equipoise.games.continuous.policies import Affine, Policy


class Known(NamedTuple):
    """`policy(error)` is the Nash equilibrium with player 0's actions times 1 + error.

    `gains(error)` is each player's exact gain against it, from the start. `optimum` is the policy
    of the potential optimum.
    """

    game: eq.ContinuousGame
    policy: Callable
    gains: Callable
    optimum: Callable


def fish_war(seed, stocks=1):
    """Players fish separate stocks, in arbitrary units, with or without shocks to their growth."""
    rng = np.random.default_rng(seed)
    players = int(rng.integers(2, 5)) if stocks == 1 else 2
    growth, discount = rng.uniform(0.3, 0.8, stocks), rng.uniform(0.8, 0.95)
    tonne, coin = 10.0 ** rng.integers(-3, 4, 2)
    shock = rng.choice([0, 0.2])

    def left(x, u):
        return x - u.reshape(players, stocks).sum(axis=0)

    game = eq.ContinuousGame(
        rewards=lambda x, u, w: coin * jnp.log(u).reshape(players, stocks).sum(axis=1),
        dynamics=lambda x, u, w: w * tonne * (left(x, u) / tonne) ** growth,
        constraints=lambda x, u: -left(x, u),
        actions=[eq.Box(np.zeros(stocks), np.inf)] * players,
        states=eq.Box(0, np.inf),
        region=eq.Box(0.1 * tonne, tonne),
        noise=eq.Uniform(1 - shock, 1 + shock),
        initial=rng.uniform(0.2, 1, stocks) * tonne,
        discount=discount,
    )
    patience = growth * discount

    def shares(error):
        factors = 1 + error * (np.arange(players) == 0)
        return np.outer(factors, (1 - patience) / (players - (players - 1) * patience))

    def gains(error):
        own = shares(error)
        room = 1 - own.sum(axis=0) + own

        def worth(share):
            return np.log(share) + patience / (1 - patience) * np.log(room - share)

        return coin * (worth((1 - patience) * room) - worth(own)).sum(axis=1) / (1 - discount)

    return Known(
        game,
        lambda error: lambda x: (shares(error) * x).ravel(),
        gains,
        lambda x: np.tile((1 - patience) / players * x, players),
    )


def regulator(seed, disguised=False):
    """Players steer one state to 0. Disguised, the state is given as its hyperbolic sine."""
    rng = np.random.default_rng(seed)
    players, drift, cost = int(rng.integers(2, 4)), rng.uniform(0.7, 1.1), rng.uniform(0.5, 3)
    discount, std, start = rng.uniform(0.8, 0.95), rng.choice([0, 0.1]), rng.uniform(0.5, 1)
    plain, shown = (jnp.arcsinh, jnp.sinh) if disguised else (jnp.asarray, jnp.asarray)
    game = eq.ContinuousGame(
        rewards=lambda x, u, w: -(plain(x[0]) ** 2) - cost * u**2,
        dynamics=lambda x, u, w: shown(drift * plain(x) + u.sum() + w),
        actions=[eq.Box(-np.inf, np.inf)] * players,
        states=eq.Box(-np.inf, np.inf),
        region=eq.Box(-1.2, 1.2),
        noise=eq.Normal(0, std),
        initial=[np.sinh(start) if disguised else start],
        discount=discount,
    )

    def best(faced, cost):
        """The Riccati coefficient and the feedback against the drift `faced`."""
        linear = cost - discount - discount * cost * faced**2
        p = (-linear + np.sqrt(linear**2 + 4 * discount * cost)) / (2 * discount)
        return p, discount * p * faced / (cost + discount * p)

    nash = brentq(lambda k: best(drift - (players - 1) * k, cost)[1] - k, 0, drift, xtol=1e-15)

    def feedbacks(error):
        return nash * (1 + error * (np.arange(players) == 0))

    def gains(error):
        own = feedbacks(error)
        closed = drift - own.sum()
        held = (1 + cost * own**2) / (1 - discount * closed**2)
        exposure = start**2 + discount / (1 - discount) * std**2
        return (held - best(closed + own, cost)[0]) * exposure

    return Known(
        game,
        lambda error: lambda x: -feedbacks(error) * plain(x),
        gains,
        lambda x: (
            -np.ones(players)
            * best(drift, cost / players)[1]
            / players
            * (np.arcsinh(x) if disguised else x)
        ),
    )


def unstable(seed, states):
    """Two players must hold a nonlinear system that runs away by itself."""
    rng = np.random.default_rng(seed)
    drift, costs = rng.uniform(1.1, 1.3), rng.uniform(0.5, 2, 2)
    return eq.ContinuousGame(
        rewards=lambda x, u, w: -x @ x - costs * (u.reshape(2, states) ** 2).sum(axis=1),
        dynamics=lambda x, u, w: drift * x + 0.1 * jnp.sin(x) + u[:states] + u[states:] + w,
        actions=[eq.Box(np.full(states, -np.inf), np.inf)] * 2,
        states=eq.Box(-np.inf, np.inf),
        region=eq.Box(-1, 1),
        noise=eq.Normal(np.zeros(states), rng.choice([0, 0.05])),
        initial=rng.uniform(0.3, 0.8, states),
        discount=rng.uniform(0.85, 0.95),
    )


def wild_policies(game):
    """Do nothing, nearly nothing, or the most; let one player take all; react at random."""
    rng, usual, least = np.random.default_rng(0), game.action_range, game.action_box.least
    still = np.zeros((usual.size, game.states.size))
    slopes = rng.normal(size=still.shape) * np.outer(usual.width, 0.1 / game.region.width)
    rules = [
        Affine(least, still),
        Affine(least + 1e-12 * usual.width, still),
        Affine(usual.high, still),
        Affine(np.where(game.owners == 0, usual.high, least + 1e-9 * usual.width), still),
        Affine(usual.at(rng.random(usual.size)), slopes),
    ]
    return [Policy(rule, game.feasible, game.states.size) for rule in rules]


def planted(known, gap, spreads, sign=1):
    """The error of the given sign at which the true gap is `gap`."""
    scales = spreads / (1 - known.game.discount)
    return brentq(lambda error: (known.gains(error) / scales).max() - gap, 0, 0.25 * sign)


def member(seed):
    """The game for a seed. Between them, the seeds call on every search of the certifier."""
    kind = seed % 20
    if kind < 9:
        return fish_war(seed)
    if kind < 16:
        return regulator(seed, disguised=kind < 13)
    return fish_war(seed, stocks=(2, 2, 3, 4)[kind - 16])
