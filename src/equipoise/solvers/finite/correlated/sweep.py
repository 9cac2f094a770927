"""One proximal sweep: each state moves its values to the nearest that its equilibria allow.

Most states can stay where they are or follow their successors smoothly. A few must jump to
another equilibrium, which may force jumps on their predecessors; in a large game that chain
reaction does not die out by itself. So a state first appeals to its successors: if one of them
can shift a value a little, the old equilibrium stands.
"""

from __future__ import annotations

from typing import NamedTuple

from equipoise.arrays import Floats, Integers
from equipoise.kernels import bare_kernel, inner_kernel
from equipoise.solvers.finite.correlated.model import Model
from equipoise.solvers.finite.correlated.stage import (
    Scratch,
    fill_payoffs,
    solve_stage,
    worst_deviation,
)

SETTLED, MOVED, JUMPS = 0, 1, 2
_JUMP = 0.02  # of a player's range of rewards
_APPEALS = 3.0
_OVERSHOOT = 1.2
_REQUESTS_TRIED = 16


class Memory(NamedTuple):
    """What the sweeps keep between visits."""

    policy: Floats  # (rows,)
    price: Floats  # (rows,)
    strain: Floats  # (S, N): how far the last program missed the values; 0 where it held them
    residual: Floats  # (S, N): the policy's worth less the values, at the last visit
    heading: Floats  # (S, N): the residual at the last move
    turns: Floats  # (S,): the recent reversals of heading
    step: Floats  # (S,)
    appeals: Floats  # (S,): the recent appeals
    status: Integers  # (S,)


class Settings(NamedTuple):
    slack: float  # the gain that a deviation may have
    aim: float  # and the gain that a program allows; less lets a policy outlive small changes
    still: float  # the residual under which a state is settled
    patience: float  # the reversals after which a state's step shrinks
    appeal: bool
    force: bool  # solve every state anew, as after a change of price


@bare_kernel
def sweep(
    model: Model,
    states: Integers,
    values: Floats,
    memory: Memory,
    settings: Settings,
    scratch: Scratch,
    alone: bool,
) -> None:
    """Visit these states in turn.

    An appeal reaches into other states, so it is made only if this thread runs `alone`.
    Otherwise a state that would jump is marked `JUMPS` and left for such a pass.
    """
    policy = memory.policy
    for state in states:
        first, last = model.offsets[state], model.offsets[state + 1]
        fill_payoffs(model, state, values, scratch.payoffs)
        size = _fill_residual(model, state, memory, scratch)
        gain = worst_deviation(model, state, scratch, policy)[0]
        stale = settings.force or gain > settings.slack
        for player in range(values.shape[1]):
            # A state that is pushed further the way it has already failed to hold cannot hold now.
            miss = memory.residual[state, player]
            stale |= abs(miss) > settings.still and miss * memory.strain[state, player] <= 0
        if stale:
            _keep(policy, first, last, scratch.kept)
            solve_stage(model, state, scratch, memory.price, settings.aim, policy)
            before, size = size, _fill_residual(model, state, memory, scratch)
            if (
                settings.appeal
                and size > _JUMP + before
                and gain > settings.slack
                and memory.appeals[state] < _APPEALS
            ):
                _restore(policy, first, last, scratch.kept)
                memory.status[state] = JUMPS
                if not alone:
                    continue
                # A state that keeps turning back is worth a larger disturbance elsewhere.
                harm = size * (0.5 + 0.2 * memory.turns[state])
                if _appeal(model, state, values, memory, settings, scratch, harm):
                    memory.appeals[state] += 1
                    continue
                fill_payoffs(model, state, values, scratch.payoffs)
                solve_stage(model, state, scratch, memory.price, settings.aim, policy)
            for player in range(values.shape[1]):
                miss = memory.residual[state, player]
                memory.strain[state, player] = miss if abs(miss) > 1e-11 else 0.0
        memory.appeals[state] *= 0.9
        memory.status[state] = MOVED if size > settings.still else SETTLED
        if size > settings.still:
            _move(state, values, memory, settings)


@inner_kernel
def _move(state: int, values: Floats, memory: Memory, settings: Settings) -> None:
    agreement = size = 0.0
    for player in range(values.shape[1]):
        agreement += memory.residual[state, player] * memory.heading[state, player]
        memory.heading[state, player] = memory.residual[state, player]
        size = max(size, abs(memory.residual[state, player]))
    memory.turns[state] = 0.97 * memory.turns[state] + (agreement < 0) * (
        1.0 if size > _JUMP else 0.05
    )
    if agreement >= 0:
        memory.step[state] = min(1.0, 1.1 * memory.step[state])
    elif memory.turns[state] > settings.patience:
        memory.step[state] *= 0.5
    for player in range(values.shape[1]):
        values[state, player] += memory.step[state] * memory.residual[state, player]


@inner_kernel
def _fill_residual(model: Model, state: int, memory: Memory, scratch: Scratch) -> float:
    first, size = model.offsets[state], 0.0
    for player in range(len(scratch.payoffs)):
        worth = 0.0
        for j in range(model.offsets[state + 1] - first):
            worth += memory.policy[first + j] * scratch.payoffs[player, j]
        memory.residual[state, player] = worth
        size = max(size, abs(worth))
    return size


@inner_kernel
def _appeal(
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
    _keep(memory.policy, first, last, scratch.kept)
    solve_stage(model, state, scratch, memory.price, settings.aim, memory.policy)
    size = _fill_residual(model, state, memory, scratch)
    reached = shift + memory.residual[state, player]
    if reached / shift < 0.85 or size > harm:
        _restore(memory.policy, first, last, scratch.kept)
        return False
    values[state, player] += reached
    for other in range(values.shape[1]):
        memory.strain[state, other] = 0.0
    return True


@inner_kernel
def _keep(policy: Floats, first: int, last: int, kept: Floats) -> None:
    for row in range(first, last):
        kept[row - first] = policy[row]


@inner_kernel
def _restore(policy: Floats, first: int, last: int, kept: Floats) -> None:
    for row in range(first, last):
        policy[row] = kept[row - first]
