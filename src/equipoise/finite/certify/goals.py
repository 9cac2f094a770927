"""What a policy reaches of an objective, and whether it meets its limits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite import evaluation
from equipoise.finite.certify.scale import open_stakes, scales_of
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.spreads import spread_of
from equipoise.finite.goals import Goal

_OPTIMAL_WITHIN, _MET_WITHIN = 1e-7, 1e-8  # of a measure's scale
_MET_RELATIVE = 1e-6  # of its size, so that a tiny limit is held as tightly as any other
ROUNDING = 1e-15


class Standing(NamedTuple):
    """A policy's figures, in the objective's own units.

    Attributes:
        loss, precision: The loss, and how near a floor it must be to count as optimal.
        excesses, met: By how much each limit is passed, and whether it is sure to be met.
        scales: Each measure's scale: the least in any state, so that no big reward blurs the small
            ones.
    """

    loss: float
    precision: float
    excesses: Floats
    met: np.ndarray
    scales: Floats


def standing_of(game: FiniteGame, goal: Goal, policy: Floats) -> Standing:
    """`goal` is in its own units, as `exact_goal` gives it."""
    measures, stakes, sizes, scales = np.empty((4, len(goal.group)))
    for measure, discount in enumerate(goal.discounts[goal.group]):
        if not measure:  # with no measure, an unrolled game need not be written out
            play = evaluation.play_of(game, policy)
        costs, weights = goal.costs[:, measure], game.rate(discount) * game.initial
        evaluated = evaluation.evaluate(play, costs, discount, aim=10 * ROUNDING)
        measures[measure] = weights @ evaluated.values
        stakes[measure] = weights @ evaluated.stakes
        sizes[measure] = weights @ (
            np.abs(evaluated.values) + evaluated.stakes + evaluated.error / ROUNDING
        )
        spread = spread_of(costs, ends=game.can_end and discount > 0)
        at_stake = open_stakes(play, evaluated, spread, discount)
        least = scales_of(game, spread, discount, at_stake).min()
        scales[measure] = game.rate(discount) * least if spread.whole else 1e-6 * sizes[measure]
    levels, slopes = goal.functions(measures), np.abs(goal.gradients(measures))
    rounding = ROUNDING * slopes @ sizes
    room = slopes @ (
        np.minimum(_MET_WITHIN * scales, _MET_RELATIVE * sizes) + 100 * ROUNDING * stakes
    )
    # A term with a huge weight must not blur the others.
    parts = slopes[0] * scales
    finest = max(
        parts.min(where=parts > 0, initial=parts.sum()),
        0.01 * slopes[0] @ np.minimum(scales, sizes),
    )
    return Standing(
        loss=float(levels[0]) * (abs(levels[0]) > rounding[0]),
        precision=float(_OPTIMAL_WITHIN * finest + 100 * rounding[0]),
        excesses=levels[1:],
        met=(levels + rounding <= room)[1:],
        scales=scales,
    )
