"""Check a solver's claim that no equilibrium beats some loss, or that none meets the limits.

The solver hands over multipliers only. Every equilibrium within the limits has no excess and no
gain from a deviation, so adding these with any weights cannot raise its loss. The sum is a cost per
row, and the least that any policy pays of it is worked out here. This is weak Lagrangian duality:
wrong multipliers give a weak floor, never a false one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from equipoise.core.arrays import Floats, Integers
from equipoise.core.progress import Budget
from equipoise.finite import evaluation
from equipoise.finite.certify.choices import Choice, against, any_row, best_gain, strides_of
from equipoise.finite.certify.goals import ROUNDING, Standing
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.goals import Goal

_RESTARTS = 3


class Duals(NamedTuple):
    """Multipliers in the objective's own units. With none on the loss's pieces they are a ray.

    Attributes:
        pieces: (pieces,): the weight of each piece of the goal.
        deviations, multipliers: (K, 4): a state, a player, its recommendation (0 if it sees none)
            and the action that it takes instead; and (K,): the multiplier of each one's gain.
        strategies: (N, rows), or empty: for each player, a policy in which its own part secures it
            much.
    """

    pieces: Floats
    deviations: Integers = np.empty((0, 4), np.int64)
    multipliers: Floats = np.empty(0)
    strategies: Floats = np.empty((0, 0))


class Floor(NamedTuple):
    """A checked claim: no equilibrium within the limits has less than this `loss`.

    The loss is infinite where there is no such equilibrium.
    """

    loss: float
    duals: Duals
    limit_multipliers: Floats
    weighted_gains: Floats  # (rows,)

    def covering(self, game: FiniteGame, goal: Goal, policy: Floats, standing: Standing) -> float:
        """The floor for policies that use no more of the tolerances than this one does."""
        used = self.limit_multipliers @ standing.excesses
        if self.weighted_gains.any():
            discount = float(goal.discounts[0])
            gains = evaluation.evaluate(
                evaluation.play_of(game, policy), self.weighted_gains, discount
            ).values
            used += game.rate(discount) * game.initial @ gains
        return self.loss - max(float(used), 0.0)


def verified_floor(
    game: FiniteGame, goal: Goal, informed: bool, duals: Duals, start: Floats, budget: Budget
) -> Floor:
    """What `duals` prove of `goal`, given in its own units. The search begins at `start`."""
    weights, factors = _balanced(goal, duals.pieces)
    gains = np.zeros(len(start))
    if len(duals.multipliers) and len(goal.discounts) == 1:
        gains = _weighted_gains(game, informed, duals, budget)
    constants = np.concatenate([factors * goal.constants, weights * goal.intercepts])
    total = constants.sum() - ROUNDING * np.abs(constants).sum()
    for group, discount in enumerate(goal.discounts):
        slopes = (weights @ goal.slopes) * (goal.group == group)
        costs = goal.costs @ slopes + gains
        costs -= ROUNDING * (np.abs(goal.costs) @ np.abs(slopes) + np.abs(gains))
        least = -_most(game, -costs, discount, any_row(game), start, budget)
        total += game.rate(discount) * game.initial @ least
    if not factors[0] or not np.isfinite(total):
        total = np.inf if 0 < total < np.inf else -np.inf
    return Floor(float(total), duals, factors[1:], gains)


def _balanced(goal: Goal, pieces: Floats) -> tuple[Floats, Floats]:
    """Weights under which every term of a function has the same total, and those totals."""
    weights, counts = pieces.clip(0), np.diff(goal.term_starts)
    totals, functions = np.add.reduceat(weights, goal.term_starts[:-1]), len(goal.constants)
    factors = np.bincount(goal.function, totals, functions)
    factors = factors / np.bincount(goal.function, minlength=functions).clip(1)
    factors[0] = factors[0] > 0
    weights = weights + np.repeat(totals == 0, counts)
    totals = np.add.reduceat(weights, goal.term_starts[:-1])
    return weights * np.repeat(factors[goal.function] / totals, counts), factors


def _weighted_gains(game: FiniteGame, informed: bool, duals: Duals, budget: Budget) -> Floats:
    """(rows,): the weighted sum of the least gains of the deviations from each row."""
    limits = value_limits(game, duals.strategies, budget)
    total = np.zeros(len(game.row_states))
    for player, counts in enumerate(game.action_counts.T):
        own = duals.deviations[:, 1] == player
        states, _, signals, actions = duals.deviations[own].T
        firsts, recommended = counts.cumsum() - counts, game.row_actions[:, player]
        real = (actions < counts[states]) & (signals < (counts[states] if informed else 1))
        real &= (duals.deviations[own] >= 0).all(axis=1)
        multipliers = sparse.csr_array(
            (
                duals.multipliers[own].clip(0)[real],
                ((firsts[states] + signals)[real], actions[real]),
            ),
            shape=(counts.sum(), counts.max()),
        )[firsts[game.row_states] + informed * recommended].tocoo()
        told, stride = multipliers.row, strides_of(game)[:, player]
        played = told + (multipliers.col - recommended[told]) * stride[game.row_states[told]]
        gains = least_gains(game, informed, limits, np.full(len(told), player), told, played)
        weighted = multipliers.data * gains
        total += np.bincount(told, weighted - ROUNDING * np.abs(weighted), len(total))
    return total


def least_gains(
    game: FiniteGame,
    informed: bool,
    limits: tuple[Floats, Floats],
    players: Integers,
    told: Integers,
    played: Integers,
) -> Floats:
    """The least that each player gains by turning one row into another, in any equilibrium."""
    gains = game.reward_table[played, players] - game.reward_table[told, players]
    if game.is_one_shot:
        return gains
    towards, away = game.transitions[played], game.transitions[told]
    # A coarse deviator sees no later recommendation either, so even the same state is worth less.
    if informed:
        towards, away = (towards - away).maximum(0), (away - towards).maximum(0)
    later = towards @ limits[0] - away @ limits[1]
    return np.asarray(gains + game.discounts[players] * later[np.arange(len(gains)), players])


def value_limits(game: FiniteGame, strategies: Floats, budget: Budget) -> tuple[Floats, Floats]:
    """(S, N) limits on the values of every equilibrium.

    A player gets at least what its own strategy secures. It gets at most what a planner can give
    it, or give it and a rival together less what the rival secures, which settles zero-sum games.
    """
    low, high = np.zeros((2, *game.action_counts.shape))
    if game.is_one_shot:
        return low, high
    planner, rewards, ranges = any_row(game), game.reward_table.T, game.reward_ranges
    for player, discount in enumerate(game.discounts):
        own = game.normalised(strategies[player].clip(0))
        others = against(game, player, own)
        low[:, player] = -_most(game, -rewards[player], discount, others, own, budget)
        high[:, player] = _most(game, rewards[player], discount, planner, own, budget)
    if len(rewards) == 2 and game.discounts[0] == game.discounts[1] and ranges.all():
        parts = rewards / ranges[:, None]
        both = parts.sum(axis=0) + ROUNDING * np.abs(parts).sum(axis=0)
        together = _most(game, both, game.discounts[0], planner, own, budget)
        high = np.minimum(high, (together[:, None] - (low / ranges)[:, ::-1]) * ranges)
    return low, high


def _most(
    game: FiniteGame,
    rewards: Floats,
    discount: float,
    choose: Choice,
    policy: Floats,
    budget: Budget,
) -> Floats:
    """(S,): an upper limit, tight to rounding, on the discounted `rewards` under this choice."""
    for _ in range(_RESTARTS):
        evaluated = evaluation.evaluate(evaluation.play_of(game, policy), rewards, discount)
        gain = best_gain(
            game, evaluated.advantages, discount, choose, 1e-14 * evaluated.stakes, budget
        )
        sizes = np.abs(evaluated.values) + evaluated.stakes
        # A large gain is known less well, so measure again from the policy that makes it.
        if (np.abs(gain.amounts) <= 1e-5 * sizes).all() or budget.spent:
            break
        policy = gain.policy
    return np.asarray(evaluated.values + gain.amounts + gain.error + 5 * ROUNDING * sizes)
