"""Checks of where the dynamics lead: whole entries, chances, and how soon play ends."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from equipoise.continuous.game import probes
from equipoise.continuous.game.clock import Duration
from equipoise.continuous.game.spaces import CHANCE_ROUNDING
from equipoise.core.arrays import Floats, shown
from equipoise.core.errors import InputError
from equipoise.core.game import horizon

if TYPE_CHECKING:
    from equipoise.continuous.game.game import ContinuousGame

_RUNS, _LONGEST = 32, 1500  # of each simple policy, in the search for the longest play
_FADED = 1e-6  # a weight from which on the rest is extrapolated


def check_outcomes(game: ContinuousGame, x: Floats, u: Floats, noise: Floats) -> None:
    """Raise if, at one of these feasible points, chances are wrong or a whole entry is not."""
    if not (game.stated.draws_lots or game.states.integer[: len(game.state_names)].any()):
        return
    states, chances = game.successors(x, u, noise)
    sane = (np.abs(x) < 1e100).all(axis=1)  # play that runs away is for the certifier
    with np.errstate(invalid="ignore"):
        broken = game.states.integer & ~(np.abs(states - states.round()) <= CHANCE_ROUNDING)
        total = chances.sum(axis=1)
    broken &= chances[..., None] > 0
    faults = (
        ~np.isfinite(total),
        (chances < -CHANCE_ROUNDING).any(axis=1),
        total > 1 + CHANCE_ROUNDING,
        broken.any(axis=(1, 2)),
    )
    if not (found := np.argwhere(np.array(faults) & sane)).size:
        return
    fault, row = found[0]
    place = f"at x = {game.shown(x[row])}, u = {shown(u[row])}"
    if fault < 3:
        cause = "are not finite", "are negative", f"sum to {total[row]:.9g}, which is over 1"
        raise InputError(
            f"dynamics returns a Lottery whose chances {cause[fault]} {place}: "
            f"{shown(chances[row])}"
        )
    outcome, entry = np.argwhere(broken[row])[0]
    raise InputError(
        f"dynamics takes the whole (integer) entry {game.state_names[entry]} to "
        f"{states[row, outcome, entry]:.9g} {place}; it must stay a whole number"
    )


def duration_of(game: ContinuousGame) -> Duration:
    """Where a lottery can end play, this is the longest that any of some simple policies gives."""
    if game.horizon is not None:
        steps = game.horizon if game.discount == 1 else horizon(game.discount, 1e-18)
        return Duration(game.discount ** np.arange(min(steps, game.horizon), dtype=float), 0.0)
    endless = Duration(np.ones(1), game.discount)
    if game.discount == 1:
        return _survival(game)
    if not game.stated.draws_lots:
        return endless
    x, u = probes.feasible_points(game, 256)
    chances = game.successors(x, u, game.distribution.draw(np.random.default_rng(0), len(x)))[1]
    return _survival(game) if (chances.sum(axis=1) < 1 - CHANCE_ROUNDING).any() else endless


def _survival(game: ContinuousGame) -> Duration:
    """Runs never end here: each is weighted by its chance of having lasted."""
    rng, usual = np.random.default_rng(0), game.action_range
    shares = [
        *np.outer([0, 0.1, 0.5, 1], np.ones(usual.size)),
        *rng.random((3, usual.size)).round(),
    ]
    proposals = np.repeat([game.action_box.least, *usual.at(np.array(shares))], _RUNS, axis=0)
    x, rows = np.tile(game.initial, (len(proposals), 1)), np.arange(len(proposals))
    lasting, weights = np.ones(len(x)), [1.0]
    while weights[-1] > _FADED and len(weights) < _LONGEST:
        u, found = game.feasible(x, proposals)
        states, chances = game.successors(x, u, game.distribution.draw(rng, len(x)))
        sums = np.cumsum(np.nan_to_num(chances).clip(0), axis=1)
        picked = (sums[:, :-1] <= rng.random((len(x), 1)) * sums[:, -1:]).sum(axis=1)
        after = states[rows, picked].clip(game.states.low, game.states.high)
        x = np.where(np.abs(after) < 1e100, after, x)
        lasting *= (
            game.discount * found * np.where(sums[:, -1] < 1 - CHANCE_ROUNDING, sums[:, -1], 1)
        )
        weights.append(lasting.reshape(-1, _RUNS).mean(axis=1).max())
    if not weights[-1]:  # these runs have all ended, but a rare one may last longer
        weights[-1] = _FADED * weights[-2]
    half = len(weights) // 2
    rate = (weights[-1] / weights[-1 - half]) ** (1 / half)
    if game.discount == 1 and rate > 1 - CHANCE_ROUNDING / 2:
        k = int(lasting.argmax())
        raise InputError(
            f"the discount is 1, but play can go on for ever, as at x = {game.shown(x[k])} with "
            f"u = {shown(u[k])}; give a horizon, a discount below 1, or a chance that play ends"
        )
    return Duration(np.array(weights), float(min(rate, game.discount)))
