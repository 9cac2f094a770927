"""Schedules that run proximal sweeps until every state has settled."""

from __future__ import annotations

import math

import numpy as np

from equipoise import evaluation, progress
from equipoise.arrays import Floats
from equipoise.solvers.finite.correlated.mixtures import Choice
from equipoise.solvers.finite.correlated.sweep import Settings
from equipoise.solvers.finite.correlated.sweeper import Sweeper

_TIE_BREAK = 1e-4  # prices this small choose among a state's equilibria without moving its values
_QUIET = 0.02
_LEAP_AFTER = 10
_FINEST = 1e-11


def lean(sweeper: Sweeper, weights: Floats, budget: progress.Budget) -> None:
    """A few rounds of policy iteration in which each state maximises these players' payoffs."""
    game, memory = sweeper.game, sweeper.memory
    ties = memory.price.copy()
    for index in range(8):
        if budget.spent:
            break
        payoffs = evaluation.action_values(game, sweeper.values, game.unit_rewards)
        memory.price[:] = ties - 3 * payoffs @ weights
        sweeper.sweep(Settings(1e-3, 1e-4, math.inf, appeal=False, force=True))
        if index % 2:
            sweeper.values = evaluation.values(game, memory.policy, game.unit_rewards)
    memory.price[:] = ties


def break_ties(sweeper: Sweeper, rng: np.random.Generator) -> None:
    sweeper.memory.price[:] = _TIE_BREAK * rng.random(len(sweeper.memory.price))


def settle(
    sweeper: Sweeper, slack: float, patience: float, sweeps: int, budget: progress.Budget
) -> bool:
    """Sweep until no deviation gains more than `slack`, and say whether that came about."""
    game, memory, quiet = sweeper.game, sweeper.memory, 0
    settings = Settings(slack, 0.3 * slack, patience, appeal=True, force=False)
    for index in range(sweeps):
        moving = sweeper.sweep(settings)
        if not moving or budget.spent:
            break
        quiet = 0 if np.abs(memory.residual).max() > _QUIET else quiet + 1
        if quiet % _LEAP_AFTER == _LEAP_AFTER - 1:
            sweeper.leap()
        elif not quiet and not game.can_end:
            # A shift of all values changes no incentive, and sweeps alone make it slowly.
            drift = memory.step @ memory.residual / len(memory.step)
            sweeper.values += 0.5 * drift / (1 - game.discounts)
        if index % 10 == 9:
            progress.report(f"proximal sweeps: {moving:,} of {len(memory.step):,} states move")
    return not moving


def anneal(sweeper: Sweeper, slack: float, sweeps: int, budget: progress.Budget) -> bool:
    """Settle at ever less slack, which finds equilibria that rest on a player's indifference."""
    settled = False
    for level in np.geomspace(1e-2, slack, 2 + max(0, int(math.log(1e-2 / slack) / math.log(6)))):
        settled = settle(sweeper, level, 0.0, sweeps, budget)
    return settled


def sharpen(sweeper: Sweeper, budget: progress.Budget) -> Floats:
    """The settled policy, made exact to rounding if a few more sweeps do that."""
    settled = sweeper.memory.policy.copy()
    return sweeper.memory.policy if settle(sweeper, _FINEST, 0.0, 60, budget) else settled


def holding_values(sweeper: Sweeper, slack: float) -> Choice:
    """Each state's choice among the equilibria that keep its present values."""
    memory = sweeper.memory
    memory.step[:] = 0
    start = memory.policy.copy()

    def choose(costs: Floats) -> Floats:
        memory.policy[:] = start
        memory.price[:] = _TIE_BREAK * costs / (np.abs(costs).max() or 1.0)
        sweeper.sweep(Settings(slack, math.inf, math.inf, appeal=False, force=True))
        held = np.abs(memory.residual).max(axis=1) <= slack + 1e-11
        return np.where(held[sweeper.game.row_states], memory.policy, start)

    return choose
