"""A continuous policy as a table."""

from __future__ import annotations

from itertools import product

import numpy as np

from equipoise.continuous.game.modes import Modes, can_occur, occurring
from equipoise.continuous.game.viability import viable
from equipoise.continuous.solution import ContinuousSolution
from equipoise.core.errors import InputError
from equipoise.tables import cells
from equipoise.tables.columns import verdict_columns
from equipoise.tables.sheet import Columns

_SAMPLED_STATES, _MOST_ROWS = 1000, 200_000


def columns(solution: ContinuousSolution) -> Columns:
    """The policy on a grid over the region, or in many dimensions at random points of it.

    The grid has each step and each value of the whole entries that can occur.
    """
    if solution.game is None:
        raise InputError("a table of a continuous policy needs its game; call solution.policy(x)")
    game = viable(solution.game)
    size, modes, region = game.real_size, Modes.of(game.region), game.region
    side = (1, 101, 21, 11)[size] if size <= 3 else _MOST_ROWS
    if modes.total * min(side**size, 2 * _MOST_ROWS) <= _MOST_ROWS:
        shares = np.array(list(product(np.linspace(0, 1, side), repeat=size)))
        states = modes.states(region.low[modes.real] + shares * region.width[modes.real])
        states = states[can_occur(game, states)]
    else:
        shares = np.random.default_rng(0).random((_SAMPLED_STATES, region.size))
        states = occurring(game, region.at(shares))
    own_names = solution.game.states.names or range(len(game.state_names))
    names = [f"x_{name}" for name in own_names] + [
        f"a_{player}_{name}"
        for player, box in zip(game.players, game.actions, strict=True)
        for name in box.names or range(box.size)
    ]
    cells.check_writable("player", game.players)
    cells.check_writable("column", names)
    if len(set(names)) < len(names):
        raise InputError(f"the players' and actions' names give two columns one name: {names}")
    table = np.hstack([states[:, : len(own_names)], solution.policy.actions(states)])
    steps = {"t": states[:, -1].astype(int)} if game.horizon or game.period else {}
    return steps | dict(zip(names, table.T, strict=True)) | verdict_columns(solution, len(states))
