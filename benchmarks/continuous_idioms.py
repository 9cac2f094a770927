"""Seeded continuous games made of modelling idioms, alone and combined, with closed forms.

Each idiom is a choice of the first player with one state, one action and one noise entry. Its
policies have one parameter, and their values are known. A game adds up one or two idioms, so its
gains add up too. It may also get a rival, idle states, and penalties that sensible play avoids.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from scipy.optimize import minimize_scalar
from scipy.special import ndtri

import equipoise as eq


class Idiom(NamedTuple):
    """`policy(theta, x)` is worth `value(theta)`, and is optimal everywhere at `best`."""

    reward: Callable
    following: Callable
    policy: Callable
    value: Callable
    best: float
    wrong: list
    initial: float = 0.5
    actions: tuple = (0, 1)
    states: tuple = (0, 1)
    region: tuple | None = None
    random: bool = False


def _static(reward, expected, best, wrong, discount, **more):
    """A choice that is the same in every step, beside a state that drifts."""
    return Idiom(
        lambda x, u, w: reward(u, w) + 0.2 * x,
        lambda x, u, w: 0.5 * x + 0.25,
        lambda theta, x: theta + 0 * x,
        lambda theta: (expected(theta) + 0.1) / (1 - discount),
        best,
        wrong,
        **more,
    )


def _argmax(function, low, high):
    options = {"xatol": 1e-12}
    return minimize_scalar(lambda t: -function(t), bounds=(low, high), options=options).x


def fixed_cost(rng, discount, below):
    price = rng.uniform(0.6, 1.4)
    cost = price**2 / 4 * rng.choice([0.5, 0.9, 1.1, 2])

    def profit(u, w=0):
        return u * (price - u) - cost * (u > 0)

    best, other = (price / 2, 0) if cost < price**2 / 4 else (0, price / 2)
    return _static(profit, profit, best, [other, 0.55 * price], discount)


def menu_cost(rng, discount, below):
    band, start = rng.uniform(0.2, 0.6), rng.uniform(0.1, 0.9)
    cost = band**2 / (1 - discount)
    return Idiom(
        lambda x, u, w: -((x + u) ** 2) - jnp.where(u != 0, cost, 0),
        lambda x, u, w: x + u,
        lambda theta, x: jnp.where(jnp.abs(x) > theta, -x, 0),
        lambda theta: -cost if start > theta else -(start**2) / (1 - discount),
        band,
        [0.95 if start > band else 0.05],
        start,
        (-2, 2),
        (-1, 1),
    )


def quota_bonus(rng, discount, below):
    quota = rng.uniform(0.3, 0.8)
    bonus = quota**2 * rng.choice([1.05, 2, 1e4])

    def pay(u, w=0):
        return bonus * (u >= quota) - u**2

    return _static(pay, pay, quota, [0, quota - 1e-6, quota + 0.02], discount)


def state_threshold(rng, discount, below):
    level, kept, prize = rng.uniform(0.5, 0.8), rng.uniform(0.5, 0.9), 2 / discount

    def value(target):
        upkeep = prize * (target >= level) - (1 - kept) * target
        return kept * 0.2 - target + discount / (1 - discount) * upkeep

    return Idiom(
        lambda x, u, w: jnp.where(x >= level, prize, 0) - u,
        lambda x, u, w: kept * x + u,
        lambda theta, x: jnp.maximum(theta - kept * x, 0),
        value,
        level + 1e-12,
        [0.2, level - 1e-4, level + 0.03],
        0.2,
    )


def tiered_tariff(rng, discount, below):
    tier, worth = rng.uniform(0.3, 0.6), rng.uniform(1.3, 1.9)

    def surplus(u, w=0):
        return worth * u - u**2 - (u - tier + abs(u - tier))

    return _static(surplus, surplus, tier, [tier + 0.01, tier - 0.03], discount)


def inventory(rng, discount, below):
    top, buy, short = rng.uniform(0.5, 1.5), rng.uniform(0.5, 2), rng.uniform(3, 10)

    def value(level):
        over = level**2 / (2 * top)
        loss = over + short * (over - level + top / 2) + discount * buy * top / 2
        return -buy * level - loss / (1 - discount)

    def reward(x, u, w):
        left = x + u - top * below.share(w)
        return -buy * u - jnp.maximum(left, 0) - short * jnp.maximum(-left, 0)

    best = top * (short - buy * (1 - discount)) / (short + 1)
    return Idiom(
        reward,
        lambda x, u, w: x + u - top * below.share(w),
        lambda theta, x: jnp.maximum(theta - x, 0),
        value,
        best,
        [0.96 * best, 0.8 * best],
        0.0,
        (0, np.inf),
        (-np.inf, np.inf),
        (-top, 1.2 * top),
        True,
    )


def chance_event(rng, discount, below):
    chance, loss = 10 ** rng.uniform(-4, -1), rng.uniform(0.5, 1.5)
    return _static(
        lambda u, w: -(u**2) - jnp.where(below(w, chance), loss * (1 - u) / chance, 0),
        lambda u: -(u**2) - loss * (1 - u),
        loss / 2,
        [0, 0.4 * loss],
        discount,
        random=True,
    )


def breakthrough(rng, discount, below):
    rate = 10 ** rng.uniform(-3.5, -1)
    prize = rng.uniform(2, 4) / rate * (1 - discount + rate) / discount

    def value(effort):
        chance = rate * effort / (1 + effort)
        onward = discount * chance * prize / (1 - discount)
        return (onward - effort) / (1 - discount * (1 - chance))

    best = _argmax(value, 0, 5)
    return Idiom(
        lambda x, u, w: jnp.where(x > 0.5, prize, 0) - u,
        lambda x, u, w: jnp.where(below(w, rate * u / (1 + u)), 1, x),
        lambda theta, x: jnp.where(x > 0.5, 0, theta),
        value,
        best,
        [0, 0.4 * best],
        0.0,
        (0, 5),
        random=True,
    )


def crash(rng, discount, below):
    risk = 10 ** rng.uniform(-4, -2)
    pain = rng.uniform(1, 2) / risk * (1 - discount) / discount

    def value(speed):
        chance = risk * speed**2
        return (speed - discount * chance * pain / (1 - discount)) / (1 - discount * (1 - chance))

    best = _argmax(value, 0, 1)
    return Idiom(
        lambda x, u, w: jnp.where(x > 0.5, -pain, u),
        lambda x, u, w: jnp.where(below(w, risk * u**2), 1, x),
        lambda theta, x: theta + 0 * x,
        value,
        best,
        [1, 0.6 * best],
        0.0,
        random=True,
    )


def regime(rng, discount, below):
    switch, boom = 10 ** rng.uniform(-2, -0.7), rng.uniform(0.5, 1)
    booming = (1 / (1 - discount) - 1 / (1 - discount * (1 - 2 * switch))) / 2

    def value(slope):
        best = (0.25 / (1 - discount)) * 0.25 + booming * ((0.5 + boom) ** 2 - 0.25) / 4
        return best - booming * (slope - boom / 2) ** 2

    return Idiom(
        lambda x, u, w: (0.5 + boom * x) * u - u**2,
        lambda x, u, w: jnp.where(below(w, switch), 1 - x, x),
        lambda theta, x: 0.25 + theta * x,
        value,
        boom / 2,
        [0, 0.35 * boom],
        0.0,
        random=True,
    )


def clock(rng, discount, below):
    hours = int(rng.integers(3, 9))
    prices = rng.uniform(0.3, 1.8, hours)

    def price(x):
        return jnp.asarray(prices)[jnp.minimum(x, hours - 1).astype(int)]

    def value(heed):
        u = (heed * prices + (1 - heed) * prices.mean()) / 2
        return discount ** np.arange(hours) @ (u * (prices - u)) / (1 - discount**hours)

    return Idiom(
        lambda x, u, w: u * (price(x) - u),
        lambda x, u, w: (x + 1) % hours,
        lambda theta, x: (theta * price(x) + (1 - theta) * prices.mean()) / 2,
        value,
        1,
        [0, 0.9],
        0.0,
        states=(0, hours),
    )


def second_basin(rng, discount, below):
    """Returns are convex, so it is best to invest always or never."""
    kept, turn = rng.uniform(0.6, 0.9), rng.uniform(0.15, 0.5)
    slow, fast = 1 / (1 - discount * kept), 1 / (1 - discount * kept**2)

    def always(x):
        return 1 / (1 - discount) - 2 * (1 - x) * slow + (1 - x) ** 2 * fast

    cost, start = (always(turn) - turn**2 * fast) * (1 - discount), rng.uniform(0.05, 0.9)
    return Idiom(
        lambda x, u, w: x**2 - cost * u,
        lambda x, u, w: kept * x + (1 - kept) * u,
        lambda theta, x: 1.0 * (x > theta),
        lambda theta: always(start) - cost / (1 - discount) if start > theta else start**2 * fast,
        turn,
        [2 if start > turn else -1],
        start,
    )


IDIOMS = (
    fixed_cost,
    menu_cost,
    quota_bonus,
    state_threshold,
    tiered_tariff,
    inventory,
    chance_event,
    breakthrough,
    crash,
    regime,
    clock,
    second_basin,
)


class _Below(NamedTuple):
    """An event of a given chance, as users write it for uniform or for normal noise."""

    normal: bool

    def __call__(self, w, chance):
        return w > -ndtri(chance) if self.normal and np.isscalar(chance) else self.share(w) < chance

    def share(self, w):
        return ndtr(w) if self.normal else w


class Drawn(NamedTuple):
    """`right` is an equilibrium, worth `value` to the first player, who gains `gain` at `wrong`."""

    name: str
    game: eq.ContinuousGame
    right: Callable
    value: float
    wrong: Callable
    gain: float


def draw(seed):
    """Seeds under 12 give each idiom alone, and later ones dress it up or add another."""
    rng, dressed = np.random.default_rng(seed), seed >= len(IDIOMS)
    discount = rng.choice([0.3, 0.8, 0.9, 0.95, 0.99, 0.999]) if dressed else 0.9
    paired, rival, padded, penalised, normal = dressed * (
        rng.random(5) < [0.25, 0.3, 0.08, 0.4, 0.3]
    )
    makers = [IDIOMS[seed % len(IDIOMS)], *rng.choice(IDIOMS, int(paired))]
    discount = min(discount, 0.95) if padded else discount
    parts = [make(rng, discount, _Below(normal)) for make in makers]
    unit, penalty = 10.0 ** rng.integers(-3, 4) if dressed else 1, 10.0 ** rng.integers(3, 13)
    own, idle, top = len(parts), 3 * int(padded), parts[0].actions[1]
    penalised &= np.isfinite(top)

    def rewards(x, u, w):
        total = sum(part.reward(x[k], u[k], w[k]) for k, part in enumerate(parts))
        if penalised:  # a limit of the action, written as a penalty
            total -= penalty * (
                jnp.where(u[0] > top, 1, 0) if seed % 2 else jnp.maximum(u[0] - top, 0)
            )
        if not rival:
            return unit * total
        return [unit * (total + 0.1 * (u[-1] - 0.5)), u[-1] * (1 - u[-1]) + 0.1 * jnp.tanh(x[0])]

    def dynamics(x, u, w):
        after = [part.following(x[k], u[k], w[k]) for k, part in enumerate(parts)]
        return [*after, 0.5 * x[own:] + 0.2]

    def box(ends):
        return eq.Box(*np.transpose([*ends, *[(0, 1)] * idle]))

    def policy(thetas):
        def act(x):
            first = [part.policy(thetas[k], x[k]) for k, part in enumerate(parts)]
            return first + [0.5] * int(rival)

        return act

    lows, highs = np.array([part.actions for part in parts], float).T
    highs[0] *= 1 + 0.5 * penalised
    spread = np.array([float(part.random) for part in parts])
    game = eq.ContinuousGame(
        rewards=rewards,
        dynamics=dynamics,
        actions=[eq.Box(lows, highs)] + [eq.Box(0, 1)] * int(rival),
        states=box([part.states for part in parts]),
        region=box([part.region or part.states for part in parts]),
        noise=(eq.Normal if normal else eq.Uniform)(0, spread),
        initial=[part.initial for part in parts] + [0.5] * idle,
        discount=discount,
    )
    best, mistake = [part.best for part in parts], rng.choice(parts[0].wrong)
    dress = ["rival"] * int(rival) + ["idle states"] * int(padded)
    dress += [f"penalty {penalty:g}"] * int(penalised) + ["normal"] * int(normal)
    return Drawn(
        ", ".join([*(make.__name__ for make in makers), *dress, f"discount {discount}"]),
        game,
        policy(best),
        unit * sum(part.value(part.best) for part in parts),
        policy([mistake, *best[1:]]),
        unit * (parts[0].value(best[0]) - parts[0].value(mistake)),
    )
