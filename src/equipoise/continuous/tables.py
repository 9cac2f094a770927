"""A continuous policy as a table."""

from __future__ import annotations

from itertools import product

import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.modes import Modes, can_occur, occurring
from equipoise.continuous.game.plans import played
from equipoise.continuous.game.viability import viable
from equipoise.continuous.solution import ContinuousSolution
from equipoise.core.arrays import Floats
from equipoise.core.errors import InputError
from equipoise.tables import cells
from equipoise.tables.columns import verdict_columns
from equipoise.tables.sheet import Columns

_SAMPLED_STATES, _MOST_ROWS = 1000, 200_000


def columns(solution: ContinuousSolution) -> Columns:
    """The policy on a grid over the region, or in many dimensions at random points of it.

    The grid has each step and each value of the whole entries that can occur. A plan has a row
    for each step of its play.
    """
    if (outer := solution.game) is None:
        raise InputError(
            "a table of a continuous solution needs its game; use solution.policy or solution.plan"
        )
    if solution.plan is None:
        states = _grid(viable(outer))
    else:
        states = played(outer, solution.plan).states[:-1]
        states = np.column_stack([states, np.arange(len(states))])
    return _table(outer, solution, states)


def _grid(game: ContinuousGame) -> Floats:
    size, modes, region = game.real_size, Modes.of(game.region), game.region
    side = (1, 101, 21, 11)[size] if size <= 3 else _MOST_ROWS
    if modes.total * min(side**size, 2 * _MOST_ROWS) <= _MOST_ROWS:
        shares = np.array(list(product(np.linspace(0, 1, side), repeat=size)))
        states = modes.states(region.low[modes.real] + shares * region.width[modes.real])
        states = states[can_occur(game, states)]
    else:
        shares = np.random.default_rng(0).random((_SAMPLED_STATES, region.size))
        states = occurring(game, region.at(shares))
    return states


def _table(game: ContinuousGame, solution: ContinuousSolution, states: Floats) -> Columns:
    own_names = game.states.names or range(len(game.state_names))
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
