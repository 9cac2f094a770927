"""A primal-dual interior-point method on a tape, as one kernel.

It follows Wächter and Biegler ("On the implementation of an interior-point filter line-search
algorithm for large-scale nonlinear programming", 2006). Limits are elastic: each may be broken at
a high price, so a problem with no feasible point ends at its least breach. A game has no objective,
and its steps are judged by the residual of its conditions instead. Kinks are rounded off over a
width that shrinks with the barrier, and have dual slopes as in Chan, Golub and Mulet (1999).
"""

from __future__ import annotations

import math

import numpy as np

from equipoise.continuous.open_loop.newton import (
    LEAST_BLUR,
    Measures,
    Point,
    Tapes,
    correct,
    direction,
    factorised,
    measure,
    move,
)
from equipoise.core.arrays import Floats
from equipoise.core.kernels import inner_kernel, is_finite, kernel

RUNNING, CONVERGED, STUCK = range(3)
_SHORTEST, _MEMORY = 1e-6, 8  # share of a step; past errors of a game, of which it must beat one
_PATIENCE, _FINE = 40, 1e-8  # so many steps at so low a barrier only stir rounding errors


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

    If `eager`, which suits a convex quadratic program, it begins with Mehrotra's steps.
    The two points change roles at each step, so the last is `trial` if that count is odd.
    """
    code, _, system, barriers = tapes
    size, kinks = len(system.signs), barriers.kinks
    residual, step, pulls = np.empty(size), np.empty(size), np.empty(len(point.weights))
    numbers, leans = np.empty(len(system.constants)), np.zeros(len(kinks))
    aims, changes = np.empty(len(point.slacks)), np.empty((2, len(point.slacks)))
    past, remembered, last_shift, least_shift = np.empty((rounds + 1, 3)), 0, 0.0, 0.0
    now = new = measure(tapes, point, barrier, penalty, residual, pulls)
    most_infeasible, polished = 1e3 * max(1.0, now[0]), False
    for count in range(rounds):
        if not is_finite(now[1] + now[3]) or (remembered > _PATIENCE and barrier < _FINE):
            return STUCK, barrier, count
        eager = eager and count < _PATIENCE and last_shift == 0 and len(aims) > 0
        while now[2] <= 10 * barrier and (not eager or barrier <= target):
            if barrier <= target:
                if polished or now[0] <= 1e-15 * size or barrier > _FINE:
                    return CONVERGED, barrier, count
                polished = True  # unstable dynamics magnify what is left of their residuals
                break
            barrier = max(target, barrier / 5 if len(kinks) else min(barrier / 5, barrier**1.5))
            now, remembered = measure(tapes, point, barrier, penalty, residual, pulls), 0
        for k in range(len(kinks) if count else 0):
            blur = max(barrier, LEAST_BLUR) / (1 + code.powers[kinks[k]])
            a = point.local[kinks[k], 3]
            radius = math.sqrt(a * a + blur * blur)
            point.local[kinks[k], 2] = (1 - leans[k] * a / radius) / (2 * radius)
        shift = least_shift
        while not factorised(tapes, point, shift, numbers):
            shift = 8 * shift if shift else max(last_shift / 3, 1e-8) if last_shift else 1e-3
            if shift > 1e14:
                return STUCK, barrier, count
        last_shift, eager = shift if shift else last_shift, eager and shift == 0
        aims.fill(0.0 if eager else barrier)
        primal, dual = direction(tapes, point, aims, residual, numbers, step, changes)
        if eager:
            barrier, remembered = correct(point, changes, 1 / max(primal, dual, 1), target, aims), 0
            primal, dual = direction(tapes, point, aims, residual, numbers, step, changes)
        fraction = 0.995 if eager else max(0.99, 1 - barrier)
        primal, dual = fraction / max(primal, fraction), fraction / max(dual, fraction)

        past[remembered, 0], past[remembered, 1], past[remembered, 2] = now[0], now[1], now[3]
        remembered, share, accepted = remembered + 1, 2.0, False
        while not accepted and share > _SHORTEST:
            share /= 2
            if system.symmetric:
                move(tapes, point, step, changes, share * primal, dual, trial)
            else:
                length = share * min(primal, dual)
                move(tapes, point, step, changes, length, length, trial)
            new = measure(tapes, trial, barrier, penalty, residual, pulls)
            if is_finite(new[1] + new[3]) and new[0] <= most_infeasible:
                accepted = eager or _improves(past[:remembered], new, system.symmetric, size)
                # Near the answer, a full step may add a little to both (the Maratos effect).
                if share == 1 and shift == 0 and new[3] < now[3] / 2:
                    accepted = accepted or new[1] - now[1] < min(now[3], 0.01)
        if not accepted and (least_shift >= 1e4 or not is_finite(new[1] + new[3])):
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
