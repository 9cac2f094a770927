"""A game and its concept as plain arrays, which is how kernels take them."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from equipoise.arrays import Floats, Integers
from equipoise.games.finite.game import FiniteGame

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
    actions = np.empty(game.reward_table.shape, np.int32)
    for player in range(len(game.players)):
        actions[:, player] = game.row_actions(player)
    return Model(
        game.unit_rewards, moves.indptr, moves.indices, moves.data, game.discounts,
        game.offsets, counts, strides, actions, informed,
    )  # fmt: skip


def blocks_of(model: Model) -> list[tuple[int, int]]:
    """Ranges of states with equal work. They depend on the game alone, so results do too."""
    work = model.offsets * model.counts.shape[1] + model.starts[model.offsets]
    count = 2 ** int(np.log2(np.clip(work[-1] / _BLOCK_WORK, 1, _MOST_BLOCKS)))
    edges = np.unique(np.searchsorted(work, np.linspace(0, work[-1], count + 1)))
    return list(pairwise(edges.tolist()))
