"""All extreme equilibria of a one-shot game of two players, in exact arithmetic.

A strategy x and the rival's best payoff v against it span a cone, and an extreme equilibrium is a
pair of extreme rays in which every action is unplayed or a best reply. See Avis, Rosenberg, Savani
and von Stengel, "Enumeration of Nash Equilibria for Two-Player Games" (2010). The rays come from
the double description method, which a degenerate game costs nothing more.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.progress import Budget

_BLOCK = 4_000_000  # pairs that are compared at once
_MOST_RAYS = 500_000
_DENOMINATOR, _ROUNDING = 10**6, 1e-13


class _TooLarge(Exception):
    pass


def extreme_equilibria(payoffs: Floats, pairs: float, budget: Budget) -> list[Floats] | None:
    """The joint policies, flat, for (2, A1, A2) payoffs.

    None if a step would compare more than so many `pairs` of rays, or the budget is spent.
    """
    rows, columns = _undominated(payoffs)
    first, second = payoffs[:, rows][:, :, columns]
    if max(len(rows) ** 2 * len(columns), len(columns) ** 2 * len(rows)) > pairs:
        return None
    try:
        xs, x_tight = _rays(_whole_numbers(second), pairs, budget)
        ys, y_tight = _rays(_whole_numbers(first.T), pairs, budget)
        y_tight = np.roll(y_tight, len(rows), axis=1)  # the first player's actions first
        matched = list(_sharing(~x_tight, ~y_tight, 0, 0, math.inf, budget))
    except _TooLarge:
        return None
    policies = []
    for x, y in zip(*np.concatenate(matched, axis=1), strict=True):
        policy = np.zeros(payoffs.shape[1:])
        chances = np.outer(xs[x], ys[y])
        policy[np.ix_(rows, columns)] = chances / chances.sum()
        policies.append(policy.ravel())
    return policies


def _undominated(payoffs: Floats) -> tuple[Integers, Integers]:
    """The actions that outlast the removal of those which another always beats."""
    kept, count = [np.arange(size) for size in payoffs.shape[1:]], 0
    while count != (count := sum(map(len, kept))):
        for player, table in enumerate((payoffs[0], payoffs[1].T)):
            own = table[np.ix_(kept[player], kept[1 - player])]
            margin = _ROUNDING * np.abs(own)
            beaten = [(own > row).all(axis=1).any() for row in own + margin]
            kept[player] = kept[player][~np.array(beaten)]
    return kept[0], kept[1]


def _whole_numbers(replies: Floats) -> np.ndarray:
    """Integers with the same best replies, for payoffs by (the rival's action, the reply).

    Payoffs within rounding of simple fractions are taken for those, so that 1/3 keeps its ties.
    """
    losses = replies - replies.max(axis=1, keepdims=True)
    real = np.abs(losses) > _ROUNDING * np.abs(replies)
    sizes = np.sort(np.abs(losses[real]))
    scaled = losses * real / (sizes[(len(sizes) - 1) // 2] if len(sizes) else 1.0)
    denominator = 1
    for number in np.unique(scaled):
        near = Fraction(number * denominator).limit_denominator(_DENOMINATOR // denominator)
        denominator *= near.denominator
    whole = (scaled * denominator).round()
    if np.allclose(whole / denominator, scaled, _ROUNDING, _ROUNDING):
        return np.array([list(map(int, row)) for row in whole], object)
    denominator = max(Fraction(number).denominator for number in replies.flat)
    return np.array([[int(Fraction(x) * denominator) for x in row] for row in replies], object)


def _rays(replies: np.ndarray, pairs: float, budget: Budget) -> tuple[np.ndarray, np.ndarray]:
    """The strategies of the extreme rays of {x >= 0, x @ replies <= v}, and where each is tight."""
    count, columns = replies.shape
    # A ray holds x, then v. The first reply alone gives a simplex; its last ray has x = 0.
    rays = np.eye(count + 1, dtype=int).astype(object)
    rays[:count, count] = replies[:, 0]
    tight = ~np.eye(count + 1, dtype=bool)
    for column in range(1, columns):
        slacks = rays[:, -1] - rays[:, :-1] @ replies[:, column]
        inside, outside = np.flatnonzero(slacks > 0), np.flatnonzero(slacks < 0)
        near = _sharing(tight[inside], tight[outside], count - 1, math.inf, pairs, budget)
        one, other = np.concatenate([np.empty((2, 0), int), *near], axis=1)
        one, other = inside[one], outside[other]
        # Two rays are neighbours unless a third is tight wherever both are, which takes ties.
        shared, simple = tight[one] & tight[other], tight.sum(axis=1) == count
        neighbours = simple[one] | simple[other]
        doubtful = np.flatnonzero(~neighbours)
        within = _sharing(shared[doubtful], ~tight, 0, 0, 10 * pairs, budget)
        holders = np.concatenate([np.empty((2, 0), int), *within], axis=1)[0]
        neighbours[doubtful] = np.bincount(holders, minlength=len(doubtful)) == 2
        one, other, kept = one[neighbours], other[neighbours], np.asarray(slacks >= 0, bool)
        if len(one) + kept.sum() > _MOST_RAYS:
            raise _TooLarge
        new = slacks[one, None] * rays[other] - slacks[other, None] * rays[one]
        new //= np.array([math.gcd(*ray) for ray in new.tolist()], object)[:, None]
        rays = np.vstack([rays[kept], new])
        latest = np.append(slacks[kept] == 0, np.ones(len(new), bool))
        tight = np.column_stack([np.vstack([tight[kept], shared[neighbours]]), latest])
    played = ~tight[:, :count].all(axis=1)
    return rays[played, :-1], tight[played]


def _sharing(
    these: np.ndarray, those: np.ndarray, least: float, most: float, pairs: float, budget: Budget
) -> Iterator[Integers]:
    """In blocks of the shape (2, K): the pairs of rows with so many marks in common."""
    if len(these) * len(those) > pairs:
        raise _TooLarge
    step, marks = max(1, _BLOCK // max(1, len(those))), those.T.astype(np.float32)
    for first in range(0, len(these), step):
        if budget.spent:
            raise _TooLarge
        common = these[first : first + step].astype(np.float32) @ marks
        found = np.flatnonzero(common >= least if least else common <= most)
        yield np.array(np.divmod(found + first * len(those), max(1, len(those))))
