"""Kernels for one step of the interior-point method: its errors, its direction and its move."""

from __future__ import annotations

import math
from typing import NamedTuple

from equipoise.continuous.open_loop.kkt import System, assemble, factorise, substitute
from equipoise.continuous.open_loop.passes import HELD, backward, forward
from equipoise.continuous.open_loop.tape import ACTION, COST, LIMIT, STATE, Code
from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import inner_kernel, is_finite, kernel

REGULARISATION, LEAST_BLUR = 1e-9, 1e-8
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
def measure(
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
def factorised(tapes: Tapes, point: Point, shift: float, numbers: Floats) -> bool:
    """Newton's matrix with `shift` added to the Hessian, unless that fails to give a descent."""
    _, _, system, barriers = tapes
    places, signs, slacks, prices = barriers.places, system.signs, point.slacks, point.prices
    assemble(system, point.local, point.weights, numbers)
    for k in range(len(signs)):
        numbers[k] += signs[k] * REGULARISATION + (shift if signs[k] > 0 else 0.0)
    for k in range(len(places)):
        numbers[places[k]] += (
            prices[k] / slacks[k] if k < barriers.bounds else -slacks[k] / prices[k]
        )
    factorise(system.pattern, numbers)
    balance = total = 0.0
    for k in range(len(signs)):
        balance, total = balance + signs[k] - (1.0 if numbers[k] > 0 else -1.0), total + numbers[k]
    return is_finite(total) and not (system.symmetric and balance > 0)


@kernel
def direction(
    tapes: Tapes,
    point: Point,
    aims: Floats,
    residual: Floats,
    numbers: Floats,
    step: Floats,
    changes: Floats,
) -> tuple[float, float]:
    """Newton's step towards slacks * prices = `aims`, and the `changes` (2, K) of those two.

    Gives the largest share of a slack, and of a price, that the step takes away.
    """
    _, _, system, barriers = tapes
    places, signs, slacks, prices = barriers.places, barriers.signs, point.slacks, point.prices
    for k in range(len(step)):
        step[k] = -residual[k]
    for k in range(len(places)):
        step[places[k]] += signs[k] * aims[k] / (slacks[k] if k < barriers.bounds else -prices[k])
    substitute(system.pattern, numbers, step)
    primal = dual = 0.0
    for k in range(len(places)):
        change, lack = signs[k] * step[places[k]], aims[k] - slacks[k] * prices[k]
        if k < barriers.bounds:
            changes[0, k], changes[1, k] = change, (lack - prices[k] * change) / slacks[k]
        else:
            changes[0, k], changes[1, k] = (lack - slacks[k] * change) / prices[k], change
        if -changes[0, k] > primal * slacks[k]:
            primal = -changes[0, k] / slacks[k]
        if -changes[1, k] > dual * prices[k]:
            dual = -changes[1, k] / prices[k]
    return primal, dual


@inner_kernel
def correct(point: Point, changes: Floats, length: float, target: float, aims: Floats) -> float:
    """Mehrotra's barrier and aims, from the `changes` of a step that aimed at 0."""
    total = bend = 0.0
    for k in range(len(aims)):
        total += point.slacks[k] * point.prices[k]
        bend += changes[0, k] * changes[1, k]
    left = min(max(1 - length + length * length * bend / total, 0.0), 1.0)
    barrier = max(target, left * left * left * total / len(aims))
    for k in range(len(aims)):
        aims[k] = barrier - length * changes[0, k] * changes[1, k]
    return barrier


@kernel
def move(
    tapes: Tapes, old: Point, step: Floats, changes: Floats, primal: float, dual: float, new: Point
) -> None:
    code, choosers, system, _ = tapes
    for k in range(len(old.slacks)):
        new.slacks[k] = old.slacks[k] + primal * changes[0, k]
        new.prices[k] = old.prices[k] + dual * changes[1, k]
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
