"""A continuous policy as a table."""

from __future__ import annotations

from itertools import product

import numpy as np

from equipoise.continuous.solution import ContinuousSolution
from equipoise.core.errors import InputError
from equipoise.tables import cells
from equipoise.tables.columns import verdict_columns
from equipoise.tables.sheet import Columns

_SAMPLED_STATES = 1000


def columns(solution: ContinuousSolution) -> Columns:
    """The policy on a grid over the region, or in many dimensions at random points of it."""
    if (game := solution.game) is None:
        raise InputError("a table of a continuous policy needs its game; call solution.policy(x)")
    size = game.states.size
    if size <= 3:
        steps = np.linspace(0, 1, (101, 21, 11)[size - 1])
        shares = np.array(list(product(steps, repeat=size)))
    else:
        shares = np.random.default_rng(0).random((_SAMPLED_STATES, size))
    states = game.region.at(shares)
    cells.check_writable("player", game.players)
    names = [f"x_{k}" for k in range(size)] + [
        f"a_{name}_{k}"
        for name, box in zip(game.players, game.actions, strict=True)
        for k in range(box.size)
    ]
    table = np.hstack([states, solution.policy(states)])
    return dict(zip(names, table.T, strict=True)) | verdict_columns(solution, len(states))
