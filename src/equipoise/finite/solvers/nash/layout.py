"""A finite game as the plain arrays that kernels read."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, Integers, frozen
from equipoise.core.kernels import kernel
from equipoise.finite.game.game import FiniteGame


class Layout(NamedTuple):
    """Strategies are one vector with a slot per (state, player, action); values are (N, S)."""

    offsets: Integers  # (S + 1,): each state's first row
    slots: Integers  # (S + 1,): each state's first slot
    bounds: Integers  # (S, N + 1): each player's first slot, counted within the state
    choices: Integers  # (rows, N): the slots that a row plays, counted within the state
    rewards: Floats  # (rows, N), with a range of 1
    discounts: Floats
    indptr: Integers
    successors: Integers
    chances: Floats
    can_end: bool


def lay_out(game: FiniteGame) -> Layout:
    counts = game.action_counts
    bounds = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0)))
    # Fixed types and flags, so that each kernel is compiled once. Unsigned indices are faster.
    parts = (
        (game.offsets, np.int64),
        (np.append(0, bounds[:, -1].cumsum()), np.int64),
        (bounds, np.int64),
        (game.row_actions + bounds[game.row_states, :-1], np.uint32),
        (game.unit_rewards, np.float64),
        (game.discounts, np.float64),
        (game.transitions.indptr, np.uint64),
        (game.transitions.indices, np.uint32),
        (game.transitions.data, np.float64),
    )
    arrays = [frozen(np.ascontiguousarray(part, kind).view()) for part, kind in parts]
    return Layout._make([*arrays, game.can_end])


def first_slots(layout: Layout) -> Integers:
    """Where each (state, player) starts in a vector of strategies."""
    return (layout.slots[:-1, None] + layout.bounds[:, :-1]).ravel()


def by_slot(layout: Layout, numbers: np.ndarray) -> np.ndarray:
    """Repeat a number per (state, player) for each of its slots."""
    return np.repeat(numbers, np.diff(layout.bounds).ravel())


def normalised(layout: Layout, weights: Floats) -> Floats:
    """Strategies in proportion to these weights."""
    return weights / by_slot(layout, np.add.reduceat(weights, first_slots(layout)))


def zero_values(layout: Layout) -> Floats:
    return np.zeros((len(layout.discounts), len(layout.bounds)))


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
