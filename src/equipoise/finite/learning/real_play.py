"""A policy's value in the environment itself, and whether the fitted game foretold it."""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.game import horizon
from equipoise.finite.learning.tally import Batch
from equipoise.finite.solution import FiniteSolution
from equipoise.learning.result import RealPlay

_TAIL = 0.01  # the weight of what follows an episode, for which the fitted values stand in
_LEAST_EPISODES = 4
_STANDARD_ERRORS = 4.0


def episode_length(discount: float, steps: int) -> int:
    enough = horizon(discount, _TAIL) if discount < 1 else steps  # a horizon then ends play
    return int(max(min(enough, steps // _LEAST_EPISODES), 1))


def episodes_of(batch: Batch, times: Integers, fitted: FiniteSolution, discount: float) -> Floats:
    """(episodes, 3, N): the fitted value, the return's excess over it, and that one's variance.

    `times` counts the steps within each episode. The excess is the discounted sum of the temporal
    differences. If the fit is right these are martingale differences, so that their squares give
    a variance from however few episodes.
    """
    before = fitted.values[fitted.game.row_states[batch.rows]]
    differences = discount ** times[:, None] * (batch.targets(fitted.values, discount) - before)
    firsts = np.flatnonzero(times == 0)
    sums = (np.add.reduceat(own, firsts) for own in (differences, differences**2))
    return np.stack([before[firsts], *sums], axis=1)


def summary(episodes: Floats) -> RealPlay | None:
    if (count := len(episodes)) < 2:
        return None
    returns = episodes[:, 0] + episodes[:, 1]
    errors = returns.std(axis=0, ddof=1) / np.sqrt(count)
    return RealPlay(tuple(returns.mean(axis=0).tolist()), tuple(errors.tolist()), count)


def disagreement(episodes: Floats, fitted: FiniteSolution, gap: float) -> str | None:
    """Why the fit is refuted, if a value is off by more than chance and this `gap` explain."""
    if not len(episodes):
        return None
    foretold, excess, variance = episodes.mean(axis=0)
    allowed = gap * fitted.game.initial @ fitted.certificate.scales + 1e-9 * np.abs(foretold)
    beyond = np.abs(excess) - _STANDARD_ERRORS * np.sqrt(variance / len(episodes)) - allowed
    if beyond[player := int(beyond.argmax())] <= 0:
        return None
    return (
        f"real play gave {fitted.game.players[player]} {(foretold + excess)[player]:.4g}, but the "
        f"fitted game {foretold[player]:.4g}; the state may leave out something that matters"
    )
