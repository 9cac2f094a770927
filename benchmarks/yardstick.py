"""The yardstick for correlated equilibria: DBCPI with exact policy evaluation.

This is the published algorithm at its best (no sampling error, sparse programs, HiGHS).
Its last policy is often no equilibrium; `oracle.gap` tells.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from tests.fixtures import oracle
from tests.fixtures.families import Game


def _regrets(game: Game, values: np.ndarray) -> sparse.csr_array:
    """A row per (player, state, recommendation, deviation), linear in the occupancy measure."""
    cells = np.arange(game.transitions.shape[0]).reshape(game.rewards[:, 0].shape)
    blocks = []
    for player, value in enumerate(values.T):
        shape = len(cells), cells.shape[1 + player], -1
        q = np.moveaxis(oracle.action_values(game, player, value), 1 + player, 1).reshape(shape)
        columns = np.moveaxis(cells, 1 + player, 1).reshape(shape)
        told, played = np.nonzero(~np.eye(shape[1], dtype=bool))
        gains = q[:, played] - q[:, told]
        starts = np.arange(0, gains.size + 1, gains.shape[2])
        entries = gains.ravel(), columns[:, told].ravel(), starts
        blocks.append(sparse.csr_array(entries, shape=(len(starts) - 1, cells.size)))
    return sparse.vstack(blocks)


def dbcpi(game: Game, unsafe: list[int], iterations: int = 250) -> np.ndarray:
    """The policy after `iterations` rounds of minimising the time spent in `unsafe`."""
    shape = game.rewards[:, 0].shape
    states, joint = shape[0], game.rewards[0, 0].size
    totals = sparse.kron(sparse.eye_array(states), np.ones((1, joint)))
    flow = totals - game.discount * game.transitions.T
    cost = np.repeat(np.isin(np.arange(states), unsafe), joint).astype(float)
    # Start mass everywhere, so that the program fixes a policy in every state.
    start = states * game.initial + 1e-3 * (game.initial == 0)
    policy = np.full(shape, 1 / joint)
    for _ in range(iterations):
        regrets = _regrets(game, oracle.values(game, policy))
        answer = linprog(cost, regrets, np.zeros(regrets.shape[0]), flow, start)
        if not answer.success:
            break
        occupancy = answer.x.clip(0).reshape(states, joint)
        policy = (occupancy / occupancy.sum(axis=1, keepdims=True)).reshape(shape)
    return policy
