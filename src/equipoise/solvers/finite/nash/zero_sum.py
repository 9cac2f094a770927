"""Two players with opposed interests."""

from __future__ import annotations

import numpy as np

from equipoise.games.finite import FiniteGame


def is_zero_sum(game: FiniteGame) -> bool:
    """Whether two players' interests are opposed, up to each one's scale and a harmless shift.

    They need one discount, and a shift is harmless only where play cannot end.
    """
    if len(game.players) != 2 or game.discounts[0] != game.discounts[1]:
        return False
    sums = game.unit_rewards.sum(axis=1)
    shift = 0.0 if game.can_end and game.discounts[0] > 0 else sums[0]
    return bool(np.abs(sums - shift).max() <= 1e-13)
