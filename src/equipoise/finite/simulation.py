"""Simulated play of a finite game."""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats, Integers, frozen
from equipoise.core.errors import InputError
from equipoise.core.kernels import inner_kernel, kernel
from equipoise.core.paths import Paths
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.unrolled import unrolled


def simulate_play(game: FiniteGame, table: Floats, steps: int, runs: int, seed: int) -> Paths:
    """With a horizon, the `returns` include the terminal rewards."""
    if fault := unrolled(game).distribution_fault(table):
        raise InputError(fault[1])
    rng = np.random.default_rng(seed)
    states = np.full((runs, steps + 1), -1)
    states[:, 0] = rng.choice(len(game.states), runs, p=game.initial)
    rows = np.full((runs, steps), -1)
    moves = game.transitions
    _play(
        table.reshape(game.horizon or 1, -1), game.offsets, moves.indptr, moves.indices, moves.data,
        game.ending, rng.random((runs, min(steps, game.horizon or steps), 2)), states, rows,
    )  # fmt: skip
    rewards = game.reward_table[rows]
    if game.noise_table is not None:
        rewards += rng.choice([-1.0, 1.0], (runs, steps, 1)) * game.noise_table[rows]
    actions = game.row_actions[rows].astype(np.int64)
    rewards[rows < 0], actions[rows < 0] = 0, -1
    returns = np.einsum("rtn,tn->rn", rewards, game.discounts ** np.arange(steps)[:, None])
    if game.terminal is not None and steps >= (horizon := game.horizon or 0):
        reached = states[:, horizon]
        returns[reached >= 0] += game.discounts**horizon * game.terminal[reached[reached >= 0]]
    return Paths(
        states=frozen(states),
        actions=frozen(actions),
        rewards=frozen(rewards),
        returns=frozen(returns),
    )


@inner_kernel
def _pick(chances: Floats, first: int, last: int, draw: float) -> int:
    """The entry in which `draw` falls; past the end by rounding, the last possible one."""
    picked = first
    for entry in range(first, last):
        if chances[entry] > 0:
            picked = entry
            draw -= chances[entry]
            if draw < 0:
                break
    return picked


@kernel
def _play(
    policy: Floats,
    offsets: Integers,
    starts: Integers,
    successors: Integers,
    chances: Floats,
    ending: Floats,
    draws: Floats,
    states: Integers,
    rows: Integers,
) -> None:
    for run in range(len(rows)):
        for step in range(draws.shape[1]):
            state, played = states[run, step], policy[step % len(policy)]
            row = _pick(played, offsets[state], offsets[state + 1], draws[run, step, 0])
            rows[run, step] = row
            draw = draws[run, step, 1] - ending[row]
            if draw < 0:
                break
            states[run, step + 1] = successors[_pick(chances, starts[row], starts[row + 1], draw)]
