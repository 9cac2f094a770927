"""Schedules that run proximal sweeps until every state has settled."""

from __future__ import annotations

import math

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Floats
from equipoise.finite import evaluation
from equipoise.finite.certify.choices import Choice
from equipoise.finite.solvers.correlated.sweeps.memory import Settings
from equipoise.finite.solvers.correlated.sweeps.sweep import LEAST_JUMP
from equipoise.finite.solvers.correlated.sweeps.sweeper import Sweeper

_TIE_BREAK = 1e-4  # prices this small choose among a state's equilibria without moving its values
_BEFORE_VALUES = 30  # and prices this large outweigh the values
_PENALTY = 2.0  # unit rewards below 0
_CENTRING_ROUNDS = 8
_PATIENCE = 4.0
_SHARPENED_ROWS = 5000
_LEAP_AFTER = 10
_FINEST = 1e-11


def centre(sweeper: Sweeper, weights: Floats, height: float) -> None:
    """Start each state's values between its worst and best equilibria for these players' weights.

    `height` is the way from the worst to the best. Values well inside what a state allows can
    stay where they are when its successors move, and that is what lets sweeps settle.
    """
    game, memory = sweeper.game, sweeper.memory
    ties, blend = memory.price.copy(), memory.policy.copy()
    for index in range(_CENTRING_ROUNDS):
        if sweeper.budget.spent:
            break
        worth = evaluation.action_values(game, sweeper.values, game.unit_rewards) @ weights
        fresh = 1.0 if index < 2 or height == 1 else 0.5
        blend *= 1 - fresh
        for sign, share in (1, 1 - height), (-1, height):
            if share:
                memory.price[:] = ties + _BEFORE_VALUES * sign * worth
                sweeper.solve_states()
                blend += fresh * share * memory.policy
        sweeper.values = evaluation.values(game, blend, game.unit_rewards)
    memory.price[:], memory.policy[:], memory.strain[:] = ties, blend, 0


def lean(sweeper: Sweeper, costs: Floats, discount: float) -> None:
    """Start each state at the equilibrium of least cost to go, by policy iteration."""
    game, memory = sweeper.game, sweeper.memory
    for _ in range(_CENTRING_ROUNDS):
        weights = evaluation.weighing(game, memory.policy)
        to_go = evaluation.discounted_sum(weights @ game.transitions, discount, weights @ costs)
        memory.price[:] = _BEFORE_VALUES * (costs + game.transitions @ (discount * to_go))
        sweeper.solve_states()
        sweeper.values = evaluation.values(game, memory.policy, game.unit_rewards)
    memory.strain[:] = 0


def break_ties(sweeper: Sweeper, rng: np.random.Generator) -> None:
    """Set small random prices, and high ones on penalties, so that none is paid to hold a value."""
    penalties = (-sweeper.model.rewards - _PENALTY).clip(0).sum(axis=1)
    sweeper.memory.price[:] = _TIE_BREAK * rng.random(len(penalties)) + 2 * penalties


def settle(
    sweeper: Sweeper,
    slack: float,
    sweeps: int,
    patience: float = _PATIENCE,
    stamina: float = math.inf,
) -> bool:
    """Sweep until no deviation gains more than `slack`, and say whether that came about.

    It gives up once states have jumped in `stamina` sweeps since fewest of them did.
    """
    memory, quiet, fewest, stalled = sweeper.memory, 0, math.inf, 0
    settings = Settings(slack, 0.7 * slack, 0.3 * slack, patience, appeal=True, force=False)
    for index in range(sweeps):
        moving = sweeper.sweep(settings)
        if sweeper.budget.spent or not moving:
            return not sweeper.budget.spent
        if jumps := int((np.abs(memory.residual) > LEAST_JUMP).sum()):
            fewest, stalled = (jumps, 0) if jumps < fewest else (fewest, stalled + 1)
        if stalled > stamina:
            break
        # A leap in the midst of jumps would spread them.
        quiet = 0 if jumps else quiet + 1
        if quiet % _LEAP_AFTER == _LEAP_AFTER - 1:
            sweeper.leap()
        if index % 10 == 9:
            progress.report(f"proximal sweeps: {moving:,} of {len(memory.step):,} states move")
    return False


def anneal(sweeper: Sweeper, slack: float, sweeps: int) -> bool:
    """Settle at ever less slack, which finds equilibria that rest on a player's indifference."""
    for level in np.geomspace(max(1e-2, slack), slack, 8)[:-1]:
        settle(sweeper, level, sweeps, patience=0.0)
    return settle(sweeper, slack, sweeps, patience=0.0)


def sharpen(sweeper: Sweeper) -> Floats:
    """The settled policy, made exact to rounding if a few more sweeps do that."""
    settled = sweeper.memory.policy.copy()
    small = len(settled) <= _SHARPENED_ROWS
    return sweeper.memory.policy if small and settle(sweeper, _FINEST, 60) else settled


def holding_values(sweeper: Sweeper) -> Choice:
    """Each state's choice among the equilibria that keep its present values."""
    memory = sweeper.memory
    start = memory.policy.copy()

    def choose(costs: Floats) -> Floats:
        memory.policy[:] = start
        memory.price[:] = _TIE_BREAK * costs / (np.abs(costs).max() or 1.0)
        sweeper.solve_states()
        held = np.abs(memory.residual).max(axis=1) <= _FINEST
        return np.where(held[sweeper.game.row_states], memory.policy, start)

    return choose
