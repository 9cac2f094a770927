"""Play a policy from across the region, to see where it goes, what it earns and what it breaks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from equipoise.arrays import Floats, shown
from equipoise.control.payoffs import Payoffs
from equipoise.control.play import play
from equipoise.games.base import horizon
from equipoise.games.continuous import probes
from equipoise.games.continuous.policies import AnyPolicy, Deviation

_RUNS = 512
_STRETCH = 30  # the most that a spread may be of the spread in the first steps
_ROUNDING = 1e-7  # the relative breach that passes; constants typed as 32-bit floats err by less


@dataclass(frozen=True, eq=False)
class Survey:
    """`policy` is the one given or, if that has a `defect`, the nearest feasible one.

    `states` (T, runs, S) are visited from `initial` in the first run and from across the region in
    the others. `spreads` (P,) are the distances between the 1st and 99th percentile of the payoffs.
    """

    policy: AnyPolicy
    states: Floats
    spreads: Floats
    violation: float
    defect: str | None


def survey(payoffs: Payoffs, policy: AnyPolicy) -> Survey:
    game = payoffs.game
    starts = np.vstack([game.initial, probes.spread_over(game.region, _RUNS - 1, seed=3)])
    probes.require_feasible(game, starts, "the region's state")
    repaired = Deviation(policy, lambda x: 0.0, payoffs.everyone, game.feasible)
    steps = list(play(game, repaired, starts, min(horizon(game.discount, 0.01), 300), seed=1))
    states = np.array([step.states for step in steps])

    x = np.vstack([*states, probes.spread_over(game.region, 8 * _RUNS, seed=4)])
    x = x[np.isfinite(x).all(axis=1)]
    u = policy.actions(x)
    excess, breach = game.feasible.excess(x, u), game.feasible.breach(x, u)
    after = np.concatenate([step.following for step in steps])
    with np.errstate(invalid="ignore"):
        outside = np.fmax(game.states.low - after, after - game.states.high)
    violation = float(max(np.nanmax(excess, initial=0), np.nanmax(outside, initial=0)))
    breach[np.isinf(breach) & ~(excess > 0).any(axis=1) & (np.abs(x) > 1e100).any(axis=1)] = 0
    defect = None
    if breach.max() > _ROUNDING:
        place = np.nanargmax(np.where(breach > _ROUNDING, np.fmax.reduce(excess, axis=1), -np.inf))
        defect = f"it breaks a constraint by {violation:.3g} at the state {shown(x[place])}"
    elif (outside > _ROUNDING * game.region.width).any():
        defect = f"play leaves the state limits by {violation:.3g}"

    earned = np.array([payoffs.of(step) for step in steps])
    if defect is None and (lost := ~np.isfinite(earned).all(axis=(0, 2))).any():
        defect = (
            f"play from the state {shown(starts[lost.argmax()])} meets a reward that is not finite"
        )
    # Play that runs away must not stretch the yardstick of its own gains.
    early = _spreads(earned[: game.states.size + 1])
    spreads = np.minimum(_spreads(earned), np.maximum(_STRETCH * early, payoffs.scales))
    # Where play earns a constant, rounding must not count as a gap.
    spreads = np.maximum(spreads, 1e-5 * payoffs.scales)
    return Survey(repaired if defect else policy, states, spreads, violation, defect)


def _spreads(earned: Floats) -> Floats:
    finite = np.ma.masked_invalid(np.concatenate(earned))
    low, high = np.quantile(finite.filled(np.ma.median(finite, axis=0).filled(0)), [0.01, 0.99], 0)
    return np.asarray(high - low)
