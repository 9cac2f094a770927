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
from equipoise.core.kernels import inner_kernel, kernel

RUNNING, CONVERGED, STUCK = range(3)
REGULARISATION, LEAST_BLUR = 1e-9, 1e-8
_SHORTEST, _MEMORY = 1e-6, 8  # share of a step; past errors of a game, of which it must beat one
_FALL = 0.01  # the least share of the barrier that is left after one step
_PATIENCE, _FINE = 40, 1e-8  # so many steps at so low a barrier only stir rounding errors
Measures = tuple[float, float, float, float]


class Barriers(NamedTuple):
    """Pairs of a slack and its price, each with a place in the system and a sign.

    The first `bounds` keep actions in their boxes. Then each limit has its room (1), and after
    those its breach (-1), whose two prices add up to the `penalty`.
    """

    places: Integers
    signs: Floats
    bounds: int
    kinks: Integers


Tapes = tuple[Code, Code, System, Barriers]  # the second is the choosers'


class Point(NamedTuple):
    """An iterate: the slots' `values` and `local` derivatives, and the choosers' `weights`."""

    values: Floats
    local: Floats
    weights: Floats
    slacks: Floats
    prices: Floats


@kernel
def _measure(
    tapes: Tapes,
    point: Point,
    barrier: float,
    penalty: float,
    residual: Floats,
    pulls: Floats,
) -> Measures:
    """The infeasibility, the barrier objective, and the largest and Euclidean error.

    `residual` gets the conditions without the barriers' terms.
    """
    (code, choosers, system, barriers), (values, local, weights, slacks, prices) = tapes, point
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
    tapes: Tapes,
    old: Point,
    barrier: float,
    step: Floats,
    share: float,
    new: Point,
) -> float:
    """Go this share of the longest step that keeps slacks and prices positive; give its length."""
    code, choosers, system, barriers = tapes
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
    return min(primal, dual)


@inner_kernel
def _improves(past: Floats, new: Measures, symmetric: bool, size: int) -> bool:
    """Against `past` measures: the filter's test; in a game, less error than at one recent step."""
    for k in range(len(past)):
        if symmetric:
            cheaper = new[1] <= past[k, 1] - 1e-8 * past[k, 0] + 1e-14 * abs(new[1])
            if not (cheaper or (past[k, 0] > 1e-9 * size and new[0] < (1 - 1e-5) * past[k, 0])):
                return False
        elif k >= len(past) - _MEMORY and new[3] < past[k, 2]:
            return True
    return symmetric


@inner_kernel
def _eagerly(point: Point, length: float) -> float:
    """A barrier that lies the further below the mean complementarity, the longer the last step."""
    total = 0.0
    for k in range(len(point.slacks)):
        total += point.slacks[k] * point.prices[k]
    return total / max(len(point.slacks), 1) * max(min(1 - length, 0.5) ** 2, _FALL)


@kernel
def iterate(
    tapes: Tapes,
    point: Point,
    trial: Point,
    barrier: float,
    target: float,
    penalty: float,
    rounds: int,
    eager: bool,
) -> tuple[int, float, int]:
    """Lower the barrier to `target`. Gives the status, the barrier reached and the steps taken.

    If `eager`, it follows the complementarity, and does not wait until its problem is solved.
    The two points change roles at each step, so the last is `trial` if that count is odd.
    """
    code, _, system, barriers = tapes
    size, kinks = len(system.signs), barriers.kinks
    residual, step, pulls = np.empty(size), np.empty(size), np.empty(len(point.weights))
    numbers, leans = np.empty(len(system.constants)), np.zeros(len(kinks))
    past, remembered, last_shift, least_shift = np.empty((rounds + 1, 3)), 0, 0.0, 0.0
    now = new = _measure(tapes, point, barrier, penalty, residual, pulls)
    most_infeasible, polished, adapted, length = 1e3 * max(1.0, now[0]), False, 0.0, 0.0
    for count in range(rounds):
        if not math.isfinite(now[1] + now[3]) or (remembered > _PATIENCE and barrier < _FINE):
            return STUCK, barrier, count
        if adapted > 0 and barrier > target:
            barrier = adapted
            now, remembered = _measure(tapes, point, barrier, penalty, residual, pulls), 0
        while now[2] <= 10 * barrier and (adapted == 0 or barrier <= target):
            if barrier <= target:
                if polished or now[0] <= 1e-15 * size or barrier > _FINE:
                    return CONVERGED, barrier, count
                polished = True  # unstable dynamics magnify what is left of their residuals
                break
            barrier = max(target, barrier / 5 if len(kinks) else min(barrier / 5, barrier**1.5))
            now, remembered = _measure(tapes, point, barrier, penalty, residual, pulls), 0
        for k in range(len(kinks) if count else 0):
            blur = max(barrier, LEAST_BLUR) / (1 + code.powers[kinks[k]])
            a = point.local[kinks[k], 3]
            radius = math.sqrt(a * a + blur * blur)
            point.local[kinks[k], 2] = (1 - leans[k] * a / radius) / (2 * radius)
        shift = least_shift
        while not _newton(system, barriers, point, barrier, shift, residual, numbers, step):
            shift = 8 * shift if shift else max(last_shift / 3, 1e-8) if last_shift else 1e-3
            if shift > 1e14:
                return STUCK, barrier, count
        last_shift = shift if shift else last_shift

        past[remembered, 0], past[remembered, 1], past[remembered, 2] = now[0], now[1], now[3]
        remembered, share, accepted = remembered + 1, 2.0, False
        while not accepted and share > _SHORTEST:
            share /= 2
            length = _move(tapes, point, barrier, step, share, trial)
            new = _measure(tapes, trial, barrier, penalty, residual, pulls)
            if math.isfinite(new[1] + new[3]) and new[0] <= most_infeasible:
                accepted = _improves(past[:remembered], new, system.symmetric, size)
                # Near the answer, a full step may add a little to both (the Maratos effect).
                if share == 1 and shift == 0 and new[3] < now[3] / 2:
                    accepted = accepted or new[1] - now[1] < min(now[3], 0.01)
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
        smooth = eager and shift == 0 and share == 1 and count < _PATIENCE
        adapted = max(target, _eagerly(point, length)) if smooth else 0.0
    return RUNNING, barrier, rounds
