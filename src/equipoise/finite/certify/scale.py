"""The scale on which a gain counts as small: what is at stake in play.

The range of all rewards over 1 - discount would do in an ordinary game. But one big penalty, or a
discount near 1 where play is short, makes it so large that every gain looks small beside it.
"""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite import evaluation
from equipoise.finite.evaluation import Evaluation
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.spreads import Spread

_STAKES = 100  # a scale is at most this many stakes
_RARE, _RAREST = 1e-4, 1e-10
_SURE_MOST, _SURE_SHARE = 100, 1e-5


def open_stakes(
    play: evaluation.Play, evaluated: Evaluation, spread: Spread, discount: float
) -> Floats:
    """(S,): the stakes `without_sure_amounts`."""
    ordinary = spread.ordinary / play.game.rate(discount)
    if evaluated.stakes.max() <= _SURE_MOST * ordinary:
        return evaluated.stakes
    drawn = evaluation.stakes_of(play, discount, play.weights @ np.abs(evaluated.advantages))
    return without_sure_amounts(evaluated.stakes, drawn, ordinary)


def without_sure_amounts(stakes: Floats, drawn: Floats, ordinary: float) -> Floats:
    """The stakes, with little weight on an amount far above `ordinary` that play gets for sure.

    Such a bonus or sunk cost would hide the choices beside it. It counts in full as far as it
    depends on which of its actions play has `drawn`.
    """
    return np.minimum(stakes, np.maximum(_SURE_MOST * ordinary + drawn, _SURE_SHARE * stakes))


def scales_of(game: FiniteGame, spread: Spread, discount: float, stakes: Floats) -> Floats:
    """(S,): the scale in each state, for rewards with this spread and play with these stakes."""
    if not spread.whole:
        return np.ones(len(stakes))
    # Where play has next to nothing at stake, the game's smallest amount stands in: the least
    # difference of two rewards, and less where a rare event can be all that a choice changes.
    rarity = np.clip(game.rarest_chance, _RAREST, _RARE) / _RARE if discount else 1.0
    # So does a typical state's stake, which crash states may inflate, but not past small rewards.
    typical = np.partition(stakes, middle := (len(stakes) - 1) // 2)[middle]
    least = max(spread.finest * rarity, min(typical / _STAKES, spread.small))
    rate = game.rate(discount)
    scales = np.minimum(spread.ordinary / rate, _STAKES * np.maximum(stakes, least))
    return np.asarray(np.minimum(np.maximum(scales, stakes), spread.whole / rate))
