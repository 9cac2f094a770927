"""A player's best deviation within constraints, and the multipliers that prove it the best.

The deviation is a linear program over occupancies, solved by generating its columns (Dantzig and
Wolfe): a small program mixes the policies known so far, and its multipliers price the next one.
For any multipliers of at least 0, no deviation within the constraints gains more than

    the most that any policy makes of (gain - multipliers * rise in costs) + multipliers * room.

That is the figure reported, so a wrong multiplier can overstate a gain, but never hide one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.concepts import Chosen
from equipoise.core.objectives import Limit
from equipoise.core.progress import Budget
from equipoise.finite import evaluation
from equipoise.finite.certify.certificate import Deviation
from equipoise.finite.certify.choices import Choice, Deviator, best_gain, strategy_table
from equipoise.finite.certify.goals import ROUNDING, standing_of
from equipoise.finite.certify.scale import open_stakes, scales_of
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.goals import exact_goal, inequalities

_MAX_COLUMNS = 500
_SETTLED = 1e-12  # of the unit: how near the ceiling must come to what is reached
_FINE = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


class Mixture(NamedTuple):
    """A policy, what it gains a step, a proven ceiling on that, and the last multipliers."""

    policy: Floats
    gain: float
    ceiling: float
    settled: bool
    multipliers: Floats


def broken_constraint(game: FiniteGame, policy: Floats, limits: Sequence[Limit]) -> str | None:
    standing = standing_of(game, exact_goal(game, Chosen(None, limits)), policy)
    each = zip(limits, standing.excesses, standing.met, strict=True)
    broken = [f"{limit}, by {excess:.3g}" for limit, excess, met in each if not met]
    return f"play breaks the constraint {'; '.join(broken)}" if broken else None


def best_within(
    play: evaluation.Play, policy: Floats, player: int, limits: Sequence[Limit], budget: Budget
) -> Deviation:
    game = play.game
    discount, spread = float(game.discounts[player]), game.reward_spreads[player]
    evaluated = evaluation.evaluate(play, game.reward_table[:, player], discount)
    stakes = open_stakes(play, evaluated, spread, discount)
    unit = game.rate(discount) * float(game.initial @ scales_of(game, spread, discount, stakes))
    deviator, constraints = Deviator(game, policy, player, False), inequalities(game, limits)
    found = best_mixture(game, policy, deviator, evaluated.advantages, unit, constraints, budget)
    gain = max(found.ceiling / game.rate(discount) + evaluated.error, 0) * (spread.whole > 0)
    scale = game.initial @ scales_of(game, spread, discount, np.maximum(stakes, gain))
    gains, scales = np.outer([gain, scale], np.ones(len(stakes)))
    replies = strategy_table(game, player, found.policy)
    return Deviation(
        gains, scales, evaluated.values, replies, found.settled and not evaluated.error
    )


def best_mixture(
    game: FiniteGame,
    policy: Floats,
    choose: Choice,
    advantages: Floats | None,
    unit: float,
    constraints: tuple[Floats, Floats],
    budget: Budget,
) -> Mixture:
    """The best change from `policy` that `choose` allows, within `constraints` as `inequalities`.

    It gains the mean of the (rows,) `advantages`, which is about `unit` at most, and may pass a
    level by as much as `policy` does. With no advantages, it gains the least room under any level.
    """
    from scipy.optimize import linprog

    (costs, levels), deepest, discount = constraints, advantages is None, float(game.discounts[0])
    play, start = evaluation.play_of(game, policy), game.rate(discount) * game.initial
    each = [evaluation.evaluate(play, own, discount, aim=10 * ROUNDING) for own in costs.T]
    rates = np.stack([own.advantages for own in each], axis=1)
    room = levels - [start @ own.values for own in each]
    room = room if deepest else room.clip(0)
    gains = np.zeros(len(policy)) if advantages is None else advantages
    occupancies = [evaluation.occupancy(game, policy, discount)]
    earned, rises, rounding = [0.0], [np.zeros(len(levels))], np.zeros(len(levels))
    ceiling, weights, gain = math.inf, np.ones(1), room.min() * deepest
    multipliers = np.zeros(len(levels))
    while len(earned) < _MAX_COLUMNS:
        sizes = np.abs([*rises, room]).max(axis=0)
        sizes = np.ones(len(sizes)) if deepest else np.where(sizes > 0, sizes, 1.0)
        # The last variable is the room that is left under every level.
        answer = linprog(
            np.append(-np.array(earned) / unit, -1.0),
            np.column_stack([(rises / sizes).T, np.ones(len(levels))]),
            room / sizes,
            [[1.0] * len(earned) + [0.0]],
            [1.0],
            [(0, None)] * len(earned) + [(None, None) if deepest else (0, 0)],
            options=_FINE,
        )
        if answer.status:
            break
        weights, gain = answer.x[:-1].clip(0), -unit * answer.fun
        multipliers = unit * (-answer.ineqlin.marginals).clip(0) / sizes
        priced = gains - rates @ multipliers
        found = best_gain(game, priced, discount, choose, 1e-14 * unit, budget)
        occupancies.append(shares := evaluation.occupancy(game, found.policy, discount))
        # A rise that is only rounding must not pass for a reason to forbid a deviation.
        noise = 100 * ROUNDING * (shares @ np.abs(rates))
        rounding, rise = np.maximum(rounding, noise), shares @ rates
        most = start @ (found.amounts + found.error * (not found.exact))
        ceiling = min(ceiling, most + multipliers @ (room + rounding))
        earned.append(float(shares @ gains))
        rises.append(np.where(np.abs(rise) > noise, rise, 0.0))
        known = np.array(earned) - np.array(rises) @ multipliers
        if known[-1] <= known[:-1].max() + _SETTLED * unit or budget.spent:
            break
    mixed = weights @ np.array(occupancies[: len(weights)])
    best = evaluation.policy_of(game, mixed, policy)
    settled = bool(ceiling - gain <= 1e-8 * unit + 1e-7 * abs(gain))
    return Mixture(best, gain, ceiling, settled, multipliers)
