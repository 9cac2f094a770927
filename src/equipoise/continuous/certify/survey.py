"""Play a policy from across the region, to see where it goes, what it earns and what it breaks."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.play import play
from equipoise.continuous.game import probes
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import AnyPolicy, Deviation
from equipoise.core.arrays import Floats, shown
from equipoise.core.game import horizon
from equipoise.core.progress import out_of_time

_RUNS = 512
_STRETCH = 30  # the most that a spread may be of the spread in the first steps
_OUTLYING = 100  # a run whose losses are this many times the usual meets a penalty
_STAKES = 50  # the most that a scale may be of the stake: a gain of 1% is then two tolerances
_FROM_START, _LUCKY = 64, 4
ROUNDING = 1e-7  # the relative breach that passes; constants typed as 32-bit floats err by less


@dataclass(frozen=True, eq=False)
class Survey:
    """`policy` is the one given or, if that has a `defect`, the nearest feasible one.

    `states` (T, runs, S) are visited from `initial` in the first runs and from across the region
    in the others. `ranges` (P,) are the spreads of the payoffs along them, over 1 - discount.
    `scales` are the same, but capped by what is at stake in play from `initial`.
    """

    policy: AnyPolicy
    states: Floats
    ranges: Floats
    scales: Floats
    violation: float
    defect: str | None


def survey(payoffs: Payoffs, policy: AnyPolicy) -> Survey:
    game = payoffs.game
    starts = probes.spread_over(game.region, _RUNS, seed=3)
    starts[:_FROM_START] = game.initial
    probes.require_feasible(game, starts, "the region's state")
    repaired = Deviation(policy, lambda x: 0.0, payoffs.everyone, game.feasible)
    played = play(game, repaired, starts, min(horizon(game.discount, 0.01), 300), seed=1)
    steps = [next(played), *takewhile(lambda _: not out_of_time(), played)]
    states = np.array([step.states for step in steps])

    # Out of time nothing can pass, so the first states suffice for the figures.
    x = np.vstack([*states, probes.spread_over(game.region, 8 * _RUNS, seed=4)])
    x = x[:_RUNS] if out_of_time() else x
    x = x[np.isfinite(x).all(axis=1)]
    u = policy.actions(x)
    excess, breach = game.feasible.excess(x, u), game.feasible.breach(x, u)
    after = np.concatenate([step.next_state for step in steps])
    with np.errstate(invalid="ignore"):
        outside = np.fmax(game.states.low - after, after - game.states.high)
    violation = float(max(np.nanmax(excess, initial=0), np.nanmax(outside, initial=0)))
    breach[np.isinf(breach) & ~(excess > 0).any(axis=1) & (np.abs(x) > 1e100).any(axis=1)] = 0
    defect = None
    if breach.max() > ROUNDING:
        place = np.nanargmax(np.where(breach > ROUNDING, np.fmax.reduce(excess, axis=1), -np.inf))
        defect = f"it breaks a constraint by {violation:.3g} at the state {shown(x[place])}"
    elif (outside > ROUNDING * game.region.width).any():
        defect = f"play leaves the state limits by {violation:.3g}"

    earned = np.array([payoffs.of(step) for step in steps])
    if defect is None and (lost := ~np.isfinite(earned).all(axis=(0, 2))).any():
        defect = (
            f"play from the state {shown(starts[lost.argmax()])} meets a reward that is not finite"
        )
    # Where play earns a constant, rounding must not count as a gap.
    least = 1e-5 * payoffs.scales / (1 - game.discount)
    discounts = game.discount ** np.arange(len(steps))
    each = zip(earned.T, payoffs.scales, strict=True)
    ranges = np.maximum([_range(game, own, usual) for own, usual in each], least)
    with np.errstate(over="ignore", invalid="ignore"):
        sizes = np.abs([step.rewards[:_FROM_START] for step in steps]) @ payoffs.shares.T
        # Later steps count as the least of the last ones, in case rewards die out.
        later = sizes[-8:].min(axis=0) * game.discount ** len(steps) / (1 - game.discount)
        # The largest runs are left out, so that luck cannot raise the stake.
        stakes = np.sort(np.tensordot(discounts, sizes, 1) + later, axis=0)[:-_LUCKY].mean(axis=0)
    scales = np.fmin(ranges, np.maximum(_STAKES * stakes, least))
    return Survey(repaired if defect else policy, states, ranges, scales, violation, defect)


@np.errstate(over="ignore", invalid="ignore")
def _range(game: ContinuousGame, earned: Floats, variation: float) -> float:
    """The spread of one payoff (runs, T) along sensible play, over 1 - discount."""
    finite = np.ma.masked_invalid(earned)
    earned = finite.filled(float(np.ma.filled(np.ma.median(finite), 0)))
    # A penalty that play from the start avoids must not stretch the yardstick of its gains.
    losses = np.median(earned[:_FROM_START]) - earned.min(axis=1)
    usual = max(np.median(losses[:_FROM_START]), np.quantile(losses, 0.25), variation / 10)
    earned = earned[losses <= _OUTLYING * usual]
    # A payoff that comes once, as in a stopping problem, shows only in the runs' sums.
    sums = earned @ game.discount ** np.arange(earned.shape[1]) * (1 - game.discount)
    parts = earned, sums, earned[:, : game.states.size + 1]
    whole, once, early = (np.ptp(np.quantile(part, [0.01, 0.99])) for part in parts)
    # Nor must play that runs away stretch it.
    return float(min(max(whole, once), max(_STRETCH * early, variation)) / (1 - game.discount))
