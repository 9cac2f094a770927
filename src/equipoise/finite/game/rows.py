"""Build a finite game from flat tables, as readers and rules produce them."""

from __future__ import annotations

from typing import Any

from equipoise.core.arrays import Floats, Integers
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.tables import blocks


def from_rows(
    rewards: Floats, counts: Integers, *, noise: Floats | None = None, **fields: Any
) -> FiniteGame:
    """A game whose `rewards` and `noise` are (rows, N), given its (S, N) action `counts`."""
    stakes = None if noise is None else blocks(noise, counts)
    return FiniteGame(blocks(rewards, counts), reward_noise=stakes, **fields)
