"""What one decision maker may choose in a finite game, and the most that it can gain by it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import kernel
from equipoise.core.progress import Budget
from equipoise.finite import evaluation
from equipoise.finite.game.game import FiniteGame

# From a cost per row, the policy of least cost that each state allows.
Choice = Callable[[Floats], Floats]

_MAX_ITERATIONS = 2000
_GRACE = 3  # iterations that run even past the deadline; a policy near the best needs no more


def any_row(game: FiniteGame, allowed: np.ndarray | bool = True) -> Choice:
    """The choice of a planner that ignores incentives."""

    def choose(costs: Floats) -> Floats:
        costs = np.where(allowed, costs, np.inf)
        least = np.minimum.reduceat(costs, game.offsets[:-1])[game.row_states]
        best = np.where(costs == least, np.arange(len(costs)), len(costs))
        policy = np.zeros(len(costs))
        policy[np.minimum.reduceat(best, game.offsets[:-1])] = 1
        return policy

    return choose


def against(game: FiniteGame, player: int, policy: Floats) -> Choice:
    """The choice of all the others together, while one player keeps to its part of `policy`."""
    own, others = sides_of(game, player)
    return one_side(game, others, own, policy)


def strides_of(game: FiniteGame) -> Integers:
    """(S, N): the rows between one action of a player and its next."""
    return np.asarray(np.diff(game.offsets)[:, None] // game.action_counts.cumprod(axis=1))


def sides_of(game: FiniteGame, player: int) -> tuple[Integers, Integers]:
    """For each row, a number for the player's move and one for the others' joint move."""
    own = game.row_moves(player)
    stride = strides_of(game)[game.row_states, player]
    return own, np.arange(len(own)) - stride * game.row_actions[:, player]


def one_side(game: FiniteGame, movers: Integers, keepers: Integers, policy: Floats) -> Choice:
    """The choice among the moves of one side, while the other keeps to its part of `policy`."""
    cheapest_row, chances = any_row(game), np.bincount(keepers, policy)[keepers]

    def choose(costs: Floats) -> Floats:
        best = cheapest_row(np.asarray(np.bincount(movers, chances * costs), float)[movers])
        return np.asarray(chances * np.bincount(movers, best)[movers])

    return choose


def strategy_table(game: FiniteGame, player: int, policy: Floats) -> Floats:
    """(S, most actions): the chance that the player takes each of its actions."""
    width = game.action_counts[:, player].max()
    places = game.row_states * width + game.row_actions[:, player]
    return np.bincount(places, policy, len(game.states) * width).astype(float).reshape(-1, width)


class Deviator:
    """The choice of one player, who sees its recommendation from `policy` if `informed`.

    `replies` (S, most actions) holds the action last chosen on each recommendation.
    """

    def __init__(self, game: FiniteGame, policy: Floats, player: int, informed: bool) -> None:
        self._fixed = policy, game.offsets, game.action_counts, player, informed
        self.replies = np.zeros((len(game.states), game.action_counts[:, player].max()), np.int64)

    def __call__(self, costs: Floats) -> Floats:
        deviated = np.empty(len(costs))
        _best_replies(-costs, *self._fixed, self.replies, deviated)
        return deviated


class Gain(NamedTuple):
    amounts: Floats  # (S,)
    error: Floats  # (S,): about how much more there may be; a strict limit unless `exact`
    policy: Floats
    exact: bool


def best_gain(
    game: FiniteGame,
    advantages: Floats,
    discount: float,
    choose: Choice,
    negligible: Floats | float,
    budget: Budget,
) -> Gain:
    """The largest discounted sum of (rows,) `advantages` from each state, by policy iteration.

    Each state is held to the size of its own terms, and to the amount that is `negligible` there.
    """
    gains, onward = np.zeros(len(game.states)), np.zeros(len(advantages))
    rate = game.rate(discount)
    for iteration in itertools.count(1):
        payoffs = advantages + onward
        policy, firsts = choose(-payoffs), game.offsets[:-1]
        improved = np.add.reduceat(policy * payoffs, firsts)
        residual, sizes = improved - gains, np.abs(improved)
        terms = np.abs(advantages) + (game.transitions @ np.abs(gains) if iteration > 1 else 0)
        rounding = 2e-15 * (np.add.reduceat(policy * terms, firsts) + sizes)
        # The true gains lie within residual / rate of these.
        room = rounding + rate * (1e-9 * sizes + negligible)
        if discount == 0 or (np.abs(residual) <= room).all():
            return Gain(improved, 1e-9 * sizes + negligible, policy, exact=True)
        if iteration == _MAX_ITERATIONS or (iteration > _GRACE and budget.spent):
            break
        residual[np.abs(residual) <= 0.1 * room] = 0
        # The next iteration corrects what a rough evaluation leaves.
        accuracy = max(1e-14, 0.02 * rate)
        play = evaluation.chain(game, policy)
        gains += evaluation.discounted_sum(play, discount, residual, residual, accuracy)
        onward = game.transitions @ (discount * gains)
    error = np.full(len(gains), residual.max(initial=0) / rate)
    return Gain(improved, error, policy, exact=False)


@kernel
def _best_replies(
    payoffs: Floats,
    policy: Floats,
    offsets: Integers,
    counts: Integers,
    player: int,
    informed: bool,
    replies: Integers,
    deviated: Floats,
) -> None:
    """Fill the replies that earn each state's best expected payoff, and the play they give."""
    expected = np.empty(replies.shape[1])
    for state in range(len(counts)):
        actions, inner = counts[state, player], 1
        for later in range(player + 1, counts.shape[1]):
            inner *= counts[state, later]
        first, last, block = offsets[state], offsets[state + 1], actions * inner
        for row in range(first, last):
            deviated[row] = 0.0
        # An uninformed deviator gives one reply to all recommendations together.
        together = 1 if informed else actions
        for low in range(0, actions, together):
            for action in range(actions):
                expected[action] = 0.0
            for outer in range(first, last, block):
                for row in range(outer, outer + inner):
                    chance = 0.0
                    for told in range(low, low + together):
                        chance += policy[np.uint64(row + told * inner)]
                    if chance != 0.0:
                        for action in range(actions):
                            expected[action] += chance * payoffs[np.uint64(row + action * inner)]
            reply = low
            for action in range(actions):
                if expected[action] > expected[reply]:
                    reply = action
            for told in range(low, low + together):
                replies[state, told] = reply
                for outer in range(first, last, block):
                    for row in range(outer, outer + inner):
                        chance = policy[np.uint64(row + told * inner)]
                        deviated[np.uint64(row + reply * inner)] += chance
