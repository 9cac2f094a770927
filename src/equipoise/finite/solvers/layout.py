"""A finite game as the plain arrays that the kernels of every solver read."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, Integers, frozen
from equipoise.core.kernels import kernel, subroutine
from equipoise.finite.certify.choices import strides_of
from equipoise.finite.game.game import FiniteGame


class Layout(NamedTuple):
    """Independent strategies are one vector, with a slot per (state, player, action)."""

    rewards: Floats  # (rows, N), with a range of 1
    discounts: Floats
    starts: Integers  # with successors and chances: the transitions, row by row
    successors: Integers
    chances: Floats
    offsets: Integers  # (S + 1,): each state's first row
    counts: Integers  # (S, N): each player's number of actions
    strides: Integers  # (S, N): the rows between one action of a player and its next
    actions: Integers  # (rows, N): each player's action
    slots: Integers  # (S + 1,): each state's first slot
    bounds: Integers  # (S, N + 1): each player's first slot, counted within the state
    choices: Integers  # (rows, N): the slots that a row plays, counted within the state
    most_rows: int  # of a state
    most_actions: int  # of a player there
    can_end: bool
    informed: bool  # whether a deviator sees its recommendation

    def reduced(self, operation: np.ufunc, numbers: Floats) -> Floats:
        """(S, N): the sum or the largest of the numbers in each player's slots."""
        firsts = (self.slots[:-1, None] + self.bounds[:, :-1]).ravel()
        return np.asarray(operation.reduceat(numbers, firsts).reshape(self.counts.shape))

    def by_slot(self, numbers: Floats) -> Floats:
        """Repeat (S, N) numbers for each of a player's slots."""
        return np.repeat(numbers, self.counts.ravel())

    def normalised(self, weights: Floats) -> Floats:
        """Strategies in proportion to these weights."""
        return weights / self.by_slot(self.reduced(np.add, weights))

    def zero_values(self) -> Floats:
        """(N, S), which is how the Nash solvers hold values."""
        return np.zeros(self.counts.T.shape)


def lay_out(game: FiniteGame, informed: bool = False) -> Layout:
    bounds = np.pad(game.action_counts.cumsum(axis=1), ((0, 0), (1, 0)))
    # Fixed types and flags, so that each kernel is compiled once. Unsigned indices are faster.
    parts = (
        (game.unit_rewards, np.float64),
        (game.discounts, np.float64),
        (game.transitions.indptr, np.uint64),
        (game.transitions.indices, np.uint32),
        (game.transitions.data, np.float64),
        (game.offsets, np.int64),
        (game.action_counts, np.int64),
        (strides_of(game), np.int64),
        (game.row_actions, np.int32),
        (np.append(0, bounds[:, -1].cumsum()), np.int64),
        (bounds, np.int64),
        (game.row_actions + bounds[game.row_states, :-1], np.uint32),
    )
    arrays = [frozen(np.ascontiguousarray(part, kind).view()) for part, kind in parts]
    most = int(np.diff(game.offsets).max()), int(game.action_counts.max())
    return Layout._make([*arrays, *most, game.can_end, informed])


@kernel
def joint_policy(layout: Layout, strategies: Floats) -> Floats:
    """The chance of each row under independent play."""
    policy = np.empty(len(layout.choices))
    for state in range(len(layout.bounds)):
        for row in range(layout.offsets[state], layout.offsets[state + 1]):
            policy[row] = 1.0
            for player in range(len(layout.discounts)):
                policy[row] *= strategies[layout.slots[state] + layout.choices[row, player]]
    return policy


@subroutine
def fill_payoffs(layout: Layout, state: int, values: Floats, payoffs: Floats) -> None:
    """Each player's Q-values less its value here, by joint action, from (S, N) `values`."""
    first, players = layout.offsets[state], values.shape[1]
    for row in range(first, layout.offsets[state + 1]):
        # Two players a pass share the reads of the row.
        for one in range(0, players, 2):
            two, after_one, after_two = min(one + 1, players - 1), 0.0, 0.0
            for entry in range(layout.starts[row], layout.starts[row + 1]):
                successor, chance = layout.successors[entry], layout.chances[entry]
                after_one += chance * values[successor, one]
                after_two += chance * values[successor, two]
            for player, after in ((one, after_one), (two, after_two)):
                change = layout.discounts[player] * after - values[state, player]
                payoffs[player, row - first] = layout.rewards[row, player] + change
