"""A game and its concept as plain arrays, which is how kernels take them."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import inner_kernel
from equipoise.finite.game.game import FiniteGame

_BLOCK_WORK = 15_000  # less work than this does not repay a thread
_MOST_BLOCKS = 32


class Model(NamedTuple):
    rewards: Floats  # (rows, N), each player's range scaled to 1
    starts: Integers  # with successors and chances: the transitions, row by row
    successors: Integers
    chances: Floats
    discounts: Floats
    offsets: Integers
    counts: Integers  # (S, N): each player's number of actions
    strides: Integers  # (S, N): the rows between one action of a player and its next
    actions: Integers  # (rows, N): each player's action
    informed: bool  # whether a deviator sees its recommendation


def model_of(game: FiniteGame, informed: bool) -> Model:
    counts, moves = game.action_counts, game.transitions
    strides = np.diff(game.offsets)[:, None] // counts.cumprod(axis=1)
    return Model(
        game.unit_rewards, moves.indptr, moves.indices, moves.data, game.discounts,
        game.offsets, counts, strides, game.row_actions, informed,
    )  # fmt: skip


def blocks_of(model: Model) -> list[tuple[int, int]]:
    """Ranges of states with equal work. They depend on the game alone, so results do too."""
    work = model.offsets * model.counts.shape[1] + model.starts[model.offsets]
    count = 2 ** int(np.log2(np.clip(work[-1] / _BLOCK_WORK, 1, _MOST_BLOCKS)))
    edges = np.unique(np.searchsorted(work, np.linspace(0, work[-1], count + 1)))
    return list(pairwise(edges.tolist()))


@inner_kernel
def fill_payoffs(model: Model, state: int, values: Floats, payoffs: Floats) -> None:
    """Each player's reward plus discounted next value, less its value here, by joint action."""
    first, players = model.offsets[state], values.shape[1]
    for row in range(first, model.offsets[state + 1]):
        # Two players a pass share the reads of the row; unsigned indices need no wrapping.
        for one in range(0, players, 2):
            two, after_one, after_two = min(one + 1, players - 1), 0.0, 0.0
            entry = np.uint64(model.starts[row])
            while entry < np.uint64(model.starts[row + 1]):
                following, chance = np.uint64(model.successors[entry]), model.chances[entry]
                after_one += chance * values[following, one]
                after_two += chance * values[following, two]
                entry += np.uint64(1)
            for player, after in ((one, after_one), (two, after_two)):
                change = model.discounts[player] * after - values[state, player]
                payoffs[player, row - first] = model.rewards[row, player] + change
