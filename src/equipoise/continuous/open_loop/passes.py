"""Kernels that run a tape forwards for its values, and backwards for a Lagrangian's gradient."""

from __future__ import annotations

import math

import numpy as np

from equipoise.continuous.open_loop import tape
from equipoise.continuous.open_loop.tape import (
    ACTION,
    DEFINED,
    PRODUCT,
    STATE,
    Code,
    Tape,
)
from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import inner_kernel, kernel

# What becomes of states: they stay as given, follow the dynamics, or do so within their limits.
HELD, PLAYED, CLIPPED = range(3)


@inner_kernel
def _atom(kind: int, a: float, power: float, blur: float) -> tuple[float, float, float]:
    """The value and two derivatives. Kinks and steps are rounded off over the width `blur`.

    The `power` of a ramp narrows that width, and that of a step is its least width. Either
    stays sharp at a `power` below 0.
    """
    if kind == tape.POWER:
        if power == 2:
            return a * a, 2 * a, 2.0
        return a**power, power * a ** (power - 1), power * (power - 1) * a ** (power - 2)
    if kind == tape.SIN:
        value = math.sin(a)
        return value, math.cos(a), -value
    if kind == tape.EXP:
        value = math.exp(a)
        return value, value, value
    if kind == tape.LOG:
        return np.log(a), 1 / a, -1 / (a * a)
    if kind == tape.RAMP or kind == tape.STEP:
        if blur == 0 or power < 0:
            on = 1.0 if a > 0 else 0.0
            return (max(a, 0.0), on, 0.0) if kind == tape.RAMP else (on, 0.0, 0.0)
        blur = blur / (1 + power) if kind == tape.RAMP else max(blur, power)
        radius = math.sqrt(a * a + blur * blur)
        value = (a + radius) / 2 if a > 0 else blur * blur / (2 * (radius - a))
        bend = blur * blur / (2 * radius**3)
        if kind == tape.RAMP:
            return value, value / radius, bend
        return value / radius, bend, -3 * a * bend / radius**2
    if kind == tape.SOFTPLUS:
        slope = (1 + math.tanh(a / 2)) / 2
        return max(a, 0.0) + math.log1p(math.exp(-abs(a))), slope, slope * (1 - slope)
    if kind == tape.TANH:
        value = math.tanh(a)
        return value, 1 - value * value, -2 * value * (1 - value * value)
    if kind == tape.ATAN:
        slope = 1 / (1 + a * a)
        return math.atan(a), slope, -2 * a * slope * slope
    if kind == tape.ASIN:
        slope = 1 / np.sqrt(1 - a * a)
        return np.arcsin(a), slope, a * slope**3
    if kind == tape.ERF:
        slope = 2 / math.sqrt(math.pi) * math.exp(-a * a)
        return math.erf(a), slope, -2 * a * slope
    return np.floor(a), 0.0, 0.0


@kernel
def forward(code: Code, states: int, blur: float, values: Floats, local: Floats) -> None:
    """Complete `values` from their inputs.

    `local[k]` gets an atom's two slopes and its second derivative, and last its first argument.
    """
    kinds, powers, starts, columns, factors, levels, low, high = code
    for k in range(len(kinds)):
        kind = kinds[k]
        if kind <= ACTION:
            continue
        a = levels[2 * k]
        for entry in range(starts[2 * k], starts[2 * k + 1]):
            a += factors[entry] * values[columns[entry]]
        local[k, 3] = a
        if kind == PRODUCT:
            b = levels[2 * k + 1]
            for entry in range(starts[2 * k + 1], starts[2 * k + 2]):
                b += factors[entry] * values[columns[entry]]
            values[k] = 0.0 if a == 0 or b == 0 else a * b  # a branch not taken may be NaN
            local[k, 0], local[k, 1], local[k, 2] = b, a, 1.0
        elif kind > PRODUCT:
            values[k], local[k, 0], local[k, 2] = _atom(kind, a, powers[k], blur)
        elif kind != STATE or states == PLAYED:
            values[k] = a
        elif states == CLIPPED:
            room = min(0.01, (high[k] - low[k]) / 4)
            values[k] = min(max(a, low[k] + room), high[k] - room)


@kernel
def backward(
    code: Code, states: int, local: Floats, origin: Integers, weights: Floats, pulls: Floats
) -> None:
    """`pulls` gets the derivative in each slot of the sum of all sums, times their `weights`.

    Those of costs and limits are given, as are those of `HELD` states. The others are set to their
    slots' pulls. Slot k has the derivatives `local[origin[k]]`.
    """
    kinds, _, starts, columns, factors, _, _, _ = code
    for k in range(len(kinds)):
        pulls[k] = 0.0
    for k in range(len(kinds) - 1, -1, -1):
        kind = kinds[k]
        if kind <= ACTION:
            continue
        if kind >= PRODUCT or kind == DEFINED or (kind == STATE and states != HELD):
            weights[k] = pulls[k]
        if weights[k] == 0:
            continue
        for side in range(2 if kind == PRODUCT else 1):
            slope = weights[k] * local[origin[k], side] if kind >= PRODUCT else weights[k]
            for entry in range(starts[2 * k + side], starts[2 * k + side + 1]):
                pulls[columns[entry]] += slope * factors[entry]


def run(program: Tape, inputs: Floats, states: int = PLAYED) -> tuple[Floats, Floats]:
    """The exact values of all slots, from an array that has those of the inputs; and `local`."""
    values, local = inputs.copy(), np.zeros((len(program), 4))
    forward(program.code, states, 0.0, values, local)
    return values, local


def gradient(program: Tape, local: Floats, weights: Floats) -> Floats:
    """The pulls along play. `weights` is completed."""
    pulls = np.empty(len(program))
    backward(program.code, PLAYED, local, np.arange(len(program)), weights, pulls)
    return pulls
