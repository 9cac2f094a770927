"""The one-shot games that states play while values are held fixed, and the gaps left in them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, Integers, frozen
from equipoise.core.kernels import kernel, subroutine
from equipoise.finite import evaluation
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.solvers.layout import Layout, joint_policy, lay_out

_REACH = 1e3  # ordinary ranges: a reward beyond it is as good as infinite


class Point(NamedTuple):
    """Strategies and (N, S) values. `error` limits the gap; it steers, and certifies nothing."""

    strategies: Floats
    values: Floats
    error: float

    @property
    def exact(self) -> bool:
        """Whether little but rounding is left of the error."""
        return self.error <= 1e-13 + 4e-15 * np.abs(self.values).max()


def better(one: Point, other: Point) -> Point:
    return other if other.error < one.error else one


def measured(layout: Layout, strategies: Floats, values: Floats) -> tuple[Point, Floats]:
    """The point with its error; and by slot, what the action earns over its player's value."""
    gains = advantages(layout, strategies, values)
    best, earned = layout.reduced(np.maximum, gains).T, layout.reduced(np.add, gains * strategies).T
    return Point(strategies, values, gap_limit(layout, best, earned)), gains


def evaluated(game: FiniteGame, layout: Layout, strategies: Floats) -> Point:
    """The point with the strategies' own values."""
    values = evaluation.values(game, joint_policy(layout, strategies), layout.rewards)
    return measured(layout, strategies, np.ascontiguousarray(values.T))[0]


def advantages(layout: Layout, strategies: Floats, values: Floats) -> Floats:
    """By slot, what the action earns over its player's value."""
    return _advantages(layout, continuations(layout, values), strategies, values)


def strategies_of(game: FiniteGame, layout: Layout, policy: Floats) -> Floats:
    """Each player's part of a joint policy."""
    slots = layout.slots[game.row_states, None] + layout.choices
    chances = np.bincount(slots.ravel(), np.repeat(policy, slots.shape[1]))
    return layout.normalised(np.asarray(chances, float))


def paying(layout: Layout, rewards: Floats) -> Layout:
    """The same game with other (rows, N) rewards."""
    return layout._replace(rewards=frozen(np.array(rewards, np.float64, order="C")))


def ordinary_layout(game: FiniteGame) -> tuple[Layout, Floats]:
    """All rows of the game, with big penalties cut short; and (N,): the units of its rewards."""
    units = np.array([spread.ordinary or 1.0 for spread in game.reward_spreads])
    if all(spread.ordinary == spread.whole for spread in game.reward_spreads):
        return lay_out(game), units
    shifts = np.where(game.reward_shifts, np.quantile(game.reward_table, 0.5, 0, method="lower"), 0)
    return paying(
        lay_out(game), ((game.reward_table - shifts) / units).clip(-_REACH, _REACH)
    ), units


def gap_limit(layout: Layout, best: Floats, earned: Floats) -> float:
    """A limit on the gap, from the (N, S) advantages of the best actions and of those played.

    Deviating earns at most the largest of `best` a step, and staying at least the least of
    `earned`; so the values need not be exact. Ended play has the advantage 0.
    """
    most = best.max(axis=1, initial=0.0 if layout.can_end else -np.inf)
    least = earned.min(axis=1, initial=0.0 if layout.can_end else np.inf)
    return float((most - least).max())


@kernel
def _advantages(layout: Layout, onward: Floats, strategies: Floats, values: Floats) -> Floats:
    players, states = values.shape
    choices = layout.choices
    gains = np.zeros(len(strategies))
    for state in range(states):
        first = layout.slots[state]
        for row in range(layout.offsets[state], layout.offsets[state + 1]):
            for i in range(players):
                gain = onward[row, i] - values[i, state] + layout.rewards[row, i]
                for j in range(players):
                    if j != i:
                        gain *= strategies[first + choices[row, j]]
                gains[first + choices[row, i]] += gain
    return gains


@kernel
def continuations(layout: Layout, values: Floats) -> Floats:
    """(rows, N): each player's discounted value of the state that follows a row."""
    indptr, successors, chances = layout.starts, layout.successors, layout.chances
    table = np.empty(layout.rewards.shape)
    for row in range(len(table)):
        for player in range(len(values)):
            total = 0.0
            for entry in range(indptr[row], indptr[row + 1]):
                total += chances[entry] * values[player, successors[entry]]
            table[row, player] = layout.discounts[player] * total
    return table


@subroutine
def expand(
    table: Floats, choices: Integers, mix: Floats, payoffs: Floats, cross: Floats, others: Floats
) -> None:
    """Expand a one-shot game to first order around the strategies `mix`.

    Fills `payoffs[a]`, what action a earns; `cross[a, b]`, its derivative by the chance of
    another player's action b; and `others[row, i]`, the chance that all but i play the row.
    """
    players = table.shape[1]
    for a in range(len(mix)):
        payoffs[a] = 0.0
        for b in range(len(mix)):
            cross[a, b] = 0.0
    for row in range(len(table)):
        after, unplayed = 1.0, 0
        for i in range(players - 1, -1, -1):
            others[row, i] = after
            after *= mix[choices[row, i]]
            unplayed += mix[choices[row, i]] == 0
        if unplayed > 2:
            for i in range(players):
                others[row, i] = 0.0
            continue
        before = 1.0
        for i in range(players):
            a = choices[row, i]
            so_far = before
            for j in range(i + 1, players):
                b = choices[row, j]
                rest = so_far * others[row, j]
                cross[a, b] += rest * table[row, i]
                cross[b, a] += rest * table[row, j]
                so_far *= mix[b]
            others[row, i] = so_far
            payoffs[a] += so_far * table[row, i]
            before *= mix[a]
