"""Save a state's equilibrium by a small change of a later value.

A state that jumps to another equilibrium may force jumps on its predecessors, and in a large game
that chain reaction does not die out by itself.
"""

from __future__ import annotations

from equipoise.core.arrays import Floats
from equipoise.core.kernels import inner_kernel
from equipoise.finite.solvers.correlated.model import Model, fill_payoffs
from equipoise.finite.solvers.correlated.sweeps.memory import (
    Memory,
    Settings,
    fill_residual,
    keep,
    restore,
)
from equipoise.finite.solvers.correlated.sweeps.stage import Scratch, solve_stage, worst_deviation

_OVERSHOOT = 1.2
_REQUESTS_TRIED = 16


@inner_kernel
def appeal(
    model: Model,
    state: int,
    values: Floats,
    memory: Memory,
    settings: Settings,
    scratch: Scratch,
    harm: float,
) -> bool:
    """Remove the state's worst deviation by shifting a later value by less than `harm`.

    The smallest shift is tried first. A state that cannot shift passes the request on to the
    states that its play leads to.
    """
    policy, asked, shifts = memory.policy, scratch.asked, scratch.shifts
    gain, player, told, action = worst_deviation(model, state, scratch, policy)
    requests = 0
    for row in range(model.offsets[state], model.offsets[state + 1]):
        own = model.actions[row, player]
        if policy[row] > 0 and own * model.informed == told and own != action:
            # Raise a value that obedience leads to, or lower one that the deviation leads to.
            deviated = row + (action - own) * model.strides[state, player]
            change = _OVERSHOOT * gain / (policy[row] * model.discounts[player])
            requests = _ask(model, row, change, harm, -1, scratch, requests)
            requests = _ask(model, deviated, -change, harm, -1, scratch, requests)
    for _ in range(_REQUESTS_TRIED):
        best = -1
        for request in range(requests):
            if asked[request, 0] >= 0 and (best < 0 or abs(shifts[request]) < abs(shifts[best])):
                best = request
        if best < 0:
            break
        later, shift = asked[best, 0], shifts[best]
        asked[best, 0] = ~later  # marks it as tried
        if later == state:
            continue
        if _shift(model, later, player, shift, harm, values, memory, settings, scratch):
            while asked[best, 1] >= 0:
                best = asked[best, 1]
                values[~asked[best, 0], player] += shifts[best]
            return True
        for row in range(model.offsets[later], model.offsets[later + 1]):
            if policy[row] > 0.2:
                change = shift / (policy[row] * model.discounts[player])
                requests = _ask(model, row, change, harm, best, scratch, requests)
    return False


@inner_kernel
def _ask(
    model: Model, row: int, change: float, most: float, serves: int, scratch: Scratch, requests: int
) -> int:
    """List the shifts under `most` that would change the expected value after a row."""
    for entry in range(model.starts[row], model.starts[row + 1]):
        shift = change / model.chances[entry]
        if abs(shift) < most and requests < len(scratch.shifts):
            scratch.asked[requests, 0] = model.successors[entry]
            scratch.asked[requests, 1] = serves
            scratch.shifts[requests] = shift
            requests += 1
    return requests


@inner_kernel
def _shift(
    model: Model,
    state: int,
    player: int,
    shift: float,
    harm: float,
    values: Floats,
    memory: Memory,
    settings: Settings,
    scratch: Scratch,
) -> bool:
    """Shift one value of a state, if an equilibrium there allows it within `harm` of the others."""
    first, last = model.offsets[state], model.offsets[state + 1]
    fill_payoffs(model, state, values, scratch.payoffs)
    for j in range(last - first):
        scratch.payoffs[player, j] -= shift
    keep(memory.policy, first, last, scratch.kept)
    solve_stage(model, state, scratch, memory.price, settings.aim, memory.policy)
    size = fill_residual(model, state, memory, scratch)
    reached = shift + memory.residual[state, player]
    if reached / shift < 0.85 or size > harm:
        restore(memory.policy, first, last, scratch.kept)
        return False
    values[state, player] += reached
    for other in range(values.shape[1]):
        memory.strain[state, other] = 0.0
    return True
