"""Play a policy from across the region, to see where it goes, what it earns and what it breaks."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.play import play
from equipoise.continuous.game import probes
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.outcomes import check_outcomes
from equipoise.continuous.game.policies import AnyPolicy, Deviation
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time

ROUNDING = 1e-7  # the relative breach that passes; constants typed as 32-bit floats err by less


class _Settings(NamedTuple):
    runs: int = 512
    from_start: int = 64  # of those runs
    lucky: int = 4  # the largest of these, which are left out so that luck cannot raise the stake
    stretch: float = 30  # the most that a spread may be of the spread in the first steps
    outlying: float = 100  # a run whose losses are this many times the usual meets a penalty
    stakes: float = 50  # the most that a scale may be of the stake; 1% is then two tolerances


_SETTINGS = _Settings()


@dataclass(frozen=True, eq=False)
class Survey:
    """`policy` is the one given or, if that has a `defect`, the nearest feasible one.

    `states` (T, runs, S) are visited from `initial` in the first runs and from across the region
    in the others. `ranges` (P,) are the spreads of the payoffs along them, times the game's
    length: 1 / (1 - discount) where play goes on for ever.
    `scales` are the same, but capped by what is at stake in play from `initial`.
    A gain from there passes if it is within `allowed`.
    """

    payoffs: Payoffs
    policy: AnyPolicy
    states: Floats
    ranges: Floats
    scales: Floats
    allowed: Floats
    violation: float
    defect: str | None

    @property
    def visited(self) -> Floats:
        """(B, S): the states in which play had not ended."""
        return self.states[~self.payoffs.game.has_ended(self.states)]


def least_scales(payoffs: Payoffs) -> Floats:
    """No policy's scales are below these, so rounding is no gap where play earns a constant."""
    return 1e-5 * payoffs.scales * payoffs.game.duration.length


def survey(payoffs: Payoffs, policy: AnyPolicy, tolerance: float) -> Survey:
    game, runs, first = payoffs.game, _SETTINGS.runs, _SETTINGS.from_start
    starts = probes.judged_states(game, runs, seed=3)
    starts[:first] = game.initial
    probes.require_feasible(game, starts, "the region's state")
    repaired = Deviation(policy, lambda x: 0.0, np.ones(game.owners.size, bool), game.feasible)
    played = play(game, repaired, starts, min(game.duration.steps_until(0.01), 300), seed=1)
    steps = [next(played), *takewhile(lambda _: not out_of_time(), played)]
    states = np.array([step.states for step in steps])

    # Out of time nothing can pass, so the first states suffice for the figures.
    x = np.vstack([*states, probes.judged_states(game, 8 * runs, seed=4)])
    x = x[:runs] if out_of_time() else x
    x = x[np.isfinite(x).all(axis=1) & ~game.has_ended(x)]
    u = policy.actions(x)
    excess, breach = game.feasible.excess(x, u), game.feasible.breach(x, u)
    after = np.concatenate([step.next_state for step in steps])
    if game.states.integer.any():
        kept, rng = (
            np.flatnonzero(breach <= ROUNDING)[:: len(x) // 20_000 + 1],
            np.random.default_rng(0),
        )
        check_outcomes(game, x[kept], u[kept], game.distribution.draw(rng, len(kept)))
    with np.errstate(invalid="ignore"):
        outside = np.fmax(game.states.low - after, after - game.states.high)
    violation = float(max(np.nanmax(excess, initial=0), np.nanmax(outside, initial=0)))
    breach[np.isinf(breach) & ~(excess > 0).any(axis=1) & (np.abs(x) > 1e100).any(axis=1)] = 0
    defect = None
    if breach.max() > ROUNDING:
        place = np.nanargmax(np.where(breach > ROUNDING, np.fmax.reduce(excess, axis=1), -np.inf))
        defect = f"it breaks a constraint by {violation:.3g} at the state {game.shown(x[place])}"
    elif (outside > ROUNDING * game.region.span).any():
        defect = f"play leaves the state limits by {violation:.3g}"

    earned = np.array([payoffs.of(step) for step in steps])
    if defect is None and (lost := ~np.isfinite(earned).all(axis=(0, 2))).any():
        start = game.shown(starts[lost.argmax()])
        defect = f"play from the state {start} meets a reward that is not finite"
    least = least_scales(payoffs)
    discounts = game.discount ** np.arange(len(steps))
    each = zip(earned.T, payoffs.scales, strict=True)
    ranges = np.maximum([_range(game, own, states[..., -1].T, usual) for own, usual in each], least)
    with np.errstate(over="ignore", invalid="ignore"):
        sizes = np.abs([step.rewards[:first] for step in steps]) @ payoffs.shares.T
        # Later steps count as the least of the last ones, in case rewards die out.
        later = sizes[-8:].min(axis=0) * discounts[-1] * (game.duration.left(len(steps) - 1) - 1)
        sums = np.sort(np.tensordot(discounts, sizes, 1) + later, axis=0)
        stakes = sums[: -_SETTINGS.lucky].mean(axis=0)
    scales = np.fmin(ranges, np.maximum(_SETTINGS.stakes * stakes, least))
    policy = repaired if defect else policy
    return Survey(payoffs, policy, states, ranges, scales, tolerance * scales, violation, defect)


@np.errstate(over="ignore", invalid="ignore")
def _range(game: ContinuousGame, earned: Floats, clocks: Floats, variation: float) -> float:
    """The spread of one payoff (runs, T) along sensible play, times the game's length."""
    finite, first = np.ma.masked_invalid(earned), _SETTINGS.from_start
    earned, length = (
        finite.filled(float(np.ma.filled(np.ma.median(finite), 0))),
        game.duration.length,
    )
    live = ~game.has_ended(clocks[..., None])
    # A penalty that play from the start avoids must not stretch the yardstick of its gains.
    losses = np.median(earned[:first][live[:first]]) - earned.min(
        axis=1, where=live, initial=np.inf
    )
    usual = max(np.median(losses[:first]), np.quantile(losses, 0.25), variation / 10)
    sensible = losses <= _SETTINGS.outlying * usual
    earned, clocks, live = earned[sensible], clocks[sensible], live[sensible]
    # A payoff that comes once, as in a stopping problem, shows only in the runs' sums.
    sums = earned @ game.discount ** np.arange(earned.shape[1]) / length
    # So does a terminal reward, which must not count at every step.
    live &= (clocks + 1 != game.horizon) | (game.terminal is None)
    soon = np.arange(earned.shape[1]) <= game.states.size
    parts = earned[live], sums, earned[live & soon]
    whole, once, early = (np.ptp(np.quantile(p, [0.01, 0.99])) if p.size else 0 for p in parts)
    # Nor must play that runs away stretch it.
    most = max(_SETTINGS.stretch * early, variation)
    return float(min(max(whole, once), most) * length)
