"""Build a finite game from flat tables, as readers and rules produce them."""

from __future__ import annotations

from typing import Any

import numpy as np

from equipoise.arrays import Floats, Integers
from equipoise.games.finite import FiniteGame


def from_rows(
    rewards: Floats, counts: Integers, *, noise: Floats | None = None, **fields: Any
) -> FiniteGame:
    """A game whose `rewards` and `noise` are (rows, N), given its (S, N) action `counts`."""
    stakes = None if noise is None else _blocks(noise, counts)
    return FiniteGame(_blocks(rewards, counts), reward_noise=stakes, **fields)


def _blocks(table: Floats, counts: Integers) -> Floats | list[Floats]:
    if (counts == counts[0]).all():
        return np.moveaxis(table.reshape(len(counts), *counts[0], -1), -1, 1)
    parts = np.split(table, counts.prod(axis=1).cumsum()[:-1])
    return [part.T.reshape(-1, *shape) for part, shape in zip(parts, counts.tolist(), strict=True)]
