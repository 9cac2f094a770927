"""A primal-dual interior-point method on a tape, as one kernel.

It follows Wächter and Biegler ("On the implementation of an interior-point filter line-search
algorithm for large-scale nonlinear programming", 2006). Limits are elastic: each may be broken at
a high price, so a problem with no feasible point ends at its least breach. A game has no objective,
and its steps are judged by the residual of its conditions instead. Kinks are rounded off over a
width that shrinks with the barrier, and have dual slopes as in Chan, Golub and Mulet (1999).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from equipoise.continuous.open_loop.kkt import System, assemble, factorise, substitute
from equipoise.continuous.open_loop.passes import HELD, backward, forward
from equipoise.continuous.open_loop.tape import ACTION, COST, LIMIT, STATE, Code
from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import kernel

RUNNING, CONVERGED, STUCK = range(3)
REGULARISATION, LEAST_BLUR = 1e-9, 1e-8
_HALVINGS, _MEMORY = 20, 8


class Barriers(NamedTuple):
    """Pairs of a slack and its price, each with a place in the system and a sign.

    The first `bounds` keep actions in their boxes. Then each limit has its room (1), and after
    those its breach (-1), whose two prices add up to the `penalty`.
    """

    places: Integers
    signs: Floats
    bounds: int
    kinks: Integers


class Point(NamedTuple):
    """An iterate: the slots' `values` and `local` derivatives, and the choosers' `weights`."""

    values: Floats
    local: Floats
    weights: Floats
    slacks: Floats
    prices: Floats


@kernel
def _measure(
    code: Code,
    choosers: Code,
    system: System,
    barriers: Barriers,
    point: Point,
    barrier: float,
    penalty: float,
    residual: Floats,
    pulls: Floats,
) -> tuple[float, float, float, float]:
    """The infeasibility, the barrier objective, and the largest and Euclidean error.

    `residual` gets the conditions without the barriers' terms.
    """
    values, local, weights, slacks, prices = point
    forward(code, HELD, max(barrier, LEAST_BLUR), values, local)
    backward(choosers, HELD, local, system.origin, weights, pulls)
    kinds, equation, condition = code.kinds, system.equation, system.condition
    objective = infeasibility = largest = squares = heaviest = 0.0
    for k in range(len(residual)):
        residual[k] = 0.0
    for k in range(len(kinds)):
        if equation[k] >= 0 and kinds[k] == LIMIT:
            residual[equation[k]] = values[k]
        elif equation[k] >= 0 and kinds[k] == STATE:
            residual[equation[k]] = local[k, 3] - values[k]
            infeasibility += abs(residual[equation[k]])
    kinds = choosers.kinds
    for k in range(len(kinds)):
        if kinds[k] == COST:
            objective += weights[k] * values[system.origin[k]]
        elif condition[k] >= 0 and kinds[k] <= STATE:
            residual[condition[k]] = pulls[k] - (weights[k] if kinds[k] == STATE else 0.0)
            heaviest = max(heaviest, abs(pulls[k]))
    full, places, signs = residual.copy(), barriers.places, barriers.signs
    for k in range(len(places)):
        bound = k < barriers.bounds
        full[places[k]] += signs[k] * (-prices[k] if bound else slacks[k])
        mismatch = slacks[k] * prices[k] - barrier
        largest, squares = max(largest, abs(mismatch)), squares + mismatch**2
        if system.symmetric:
            objective -= barrier * math.log(slacks[k])
        if not bound and signs[k] < 0:
            objective += penalty * slacks[k]
            infeasibility += abs(full[places[k]])
    # Stationarity cannot be as exact as feasibility, least of all at a kink.
    leeway = max(1.0, heaviest / 100) * max(1.0, (1e-7 if len(barriers.kinks) else 1e-9) / barrier)
    for k in range(len(full)):
        largest = max(largest, abs(full[k]) / (1.0 if system.signs[k] < 0 else leeway))
        squares += full[k] ** 2
    return infeasibility, objective, largest, math.sqrt(squares)


@kernel
def _newton(
    system: System,
    barriers: Barriers,
    point: Point,
    barrier: float,
    shift: float,
    residual: Floats,
    numbers: Floats,
    step: Floats,
) -> bool:
    """Newton's step with `shift` added to the Hessian, unless that fails to make it a descent."""
    places, signs, slacks, prices = barriers.places, barriers.signs, point.slacks, point.prices
    assemble(system, point.local, point.weights, numbers)
    balance, total = 0.0, 0.0
    for k in range(len(step)):
        step[k] = -residual[k]
        numbers[k] += system.signs[k] * REGULARISATION + (shift if system.signs[k] > 0 else 0.0)
    for k in range(len(places)):
        if k < barriers.bounds:
            numbers[places[k]] += prices[k] / slacks[k]
            step[places[k]] += signs[k] * barrier / slacks[k]
        else:
            numbers[places[k]] -= slacks[k] / prices[k]
            step[places[k]] -= signs[k] * barrier / prices[k]
    factorise(system.pattern, numbers)
    for k in range(len(step)):
        balance += system.signs[k] - (1.0 if numbers[k] > 0 else -1.0)
    if system.symmetric and balance > 0:
        return False
    substitute(system.pattern, numbers, step)
    for k in range(len(step)):
        total += step[k]
    return math.isfinite(total)


@kernel
def _move(
    code: Code,
    choosers: Code,
    system: System,
    barriers: Barriers,
    old: Point,
    barrier: float,
    step: Floats,
    share: float,
    new: Point,
) -> float:
    """Go this share of the longest step that keeps slacks and prices positive; give its length."""
    places, signs, slacks, prices = barriers.places, barriers.signs, old.slacks, old.prices
    primal = dual = fraction = max(0.99, 1 - barrier)
    for k in range(len(places)):
        change, lack = signs[k] * step[places[k]], barrier - slacks[k] * prices[k]
        if k < barriers.bounds:
            new.slacks[k], new.prices[k] = change, (lack - prices[k] * change) / slacks[k]
        else:
            new.slacks[k], new.prices[k] = (lack - slacks[k] * change) / prices[k], change
        primal, dual = (
            max(primal, -new.slacks[k] / slacks[k]),
            max(dual, -new.prices[k] / prices[k]),
        )
    primal, dual = share * fraction / primal, fraction / dual
    if not system.symmetric:
        primal = dual = min(primal, share * dual)
    for k in range(len(places)):
        new.slacks[k] = slacks[k] + primal * new.slacks[k]
        new.prices[k] = prices[k] + dual * new.prices[k]
    kinds, variable, multiplier = code.kinds, system.variable, system.multiplier
    for k in range(len(kinds)):
        if kinds[k] <= STATE:
            new.values[k] = old.values[k] + (primal * step[variable[k]] if variable[k] >= 0 else 0)
            if kinds[k] == ACTION:
                new.values[k] = min(max(new.values[k], code.low[k]), code.high[k])
    kinds = choosers.kinds
    for k in range(len(kinds)):
        length = dual if kinds[k] == LIMIT else primal
        new.weights[k] = old.weights[k] + (
            length * step[multiplier[k]] if multiplier[k] >= 0 else 0
        )
    return primal


@kernel
def iterate(
    code: Code,
    choosers: Code,
    system: System,
    barriers: Barriers,
    point: Point,
    trial: Point,
    barrier: float,
    target: float,
    penalty: float,
    rounds: int,
) -> tuple[int, float, int]:
    """Lower the barrier to `target`. Gives the status, the barrier reached and the steps taken.

    The two points change roles at each step, so the last is `trial` if that count is odd.
    """
    size, kinks = len(system.signs), barriers.kinks
    residual, step, pulls = np.empty(size), np.empty(size), np.empty(len(point.weights))
    numbers, leans = np.empty(len(system.constants)), np.zeros(len(kinks))
    past, remembered, last_shift, least_shift = np.empty((rounds + 1, 3)), 0, 0.0, 0.0
    now = _measure(code, choosers, system, barriers, point, barrier, penalty, residual, pulls)
    most_infeasible = 1e3 * max(1.0, now[0])
    for count in range(rounds):
        if not math.isfinite(now[1] + now[3]):
            return STUCK, barrier, count
        while now[2] <= 10 * barrier:
            if barrier <= target:
                return CONVERGED, barrier, count
            lower = barrier / 5 if len(kinks) else min(barrier / 5, barrier**1.5)
            barrier, remembered = max(target, lower), 0
            now = _measure(
                code, choosers, system, barriers, point, barrier, penalty, residual, pulls
            )
        blur = max(barrier, LEAST_BLUR)
        for k in range(len(kinks)):
            a = point.local[kinks[k], 3]
            radius = math.sqrt(a * a + blur * blur)
            if count:
                point.local[kinks[k], 2] = (1 - leans[k] * a / radius) / (2 * radius)
        shift = least_shift
        while not _newton(system, barriers, point, barrier, shift, residual, numbers, step):
            shift = 8 * shift if shift else max(last_shift / 3, 1e-8) if last_shift else 1e-3
            if shift > 1e14:
                return STUCK, barrier, count
        last_shift = shift if shift else last_shift

        past[remembered, 0], past[remembered, 1], past[remembered, 2] = now[0], now[1], now[3]
        remembered, share, accepted = remembered + 1, 1.0, False
        for _ in range(_HALVINGS):
            _move(code, choosers, system, barriers, point, barrier, step, share, trial)
            new = _measure(
                code, choosers, system, barriers, trial, barrier, penalty, residual, pulls
            )
            if math.isfinite(new[1] + new[3]) and new[0] <= most_infeasible:
                accepted = system.symmetric
                for k in range(remembered):
                    if system.symmetric:
                        cheaper = new[1] <= past[k, 1] - 1e-8 * past[k, 0] + 1e-14 * abs(new[1])
                        closer = past[k, 0] > 1e-9 * size and new[0] < (1 - 1e-5) * past[k, 0]
                        accepted = accepted and (cheaper or closer)
                    elif k >= remembered - _MEMORY:
                        accepted = accepted or new[3] < past[k, 2]
                accepted = accepted or (share == 1 and shift == 0 and new[3] < now[3] / 2)
            if accepted:
                break
            share /= 2
        if not accepted and (least_shift >= 1e4 or not math.isfinite(new[1] + new[3])):
            return STUCK, barrier, count
        # Steps that keep being cut come from a model that is trusted too far.
        least_shift = max(10 * shift, 1e-4) if share < 0.01 else least_shift / 10
        least_shift = least_shift if least_shift > 1e-7 else 0.0
        for k in range(len(kinks)):
            change = trial.local[kinks[k], 3] - point.local[kinks[k], 3]
            lean = 2 * (point.local[kinks[k], 0] + point.local[kinks[k], 2] * change) - 1
            leans[k] = min(max(lean, -0.99 + 0.01 * leans[k]), 0.99 + 0.01 * leans[k])
        point, trial, now = trial, point, new
    return RUNNING, barrier, rounds
