"""One proximal sweep: each state moves its values to the nearest that its equilibria allow.

Most states can stay where they are or follow their successors smoothly. One that jumps to another
equilibrium may force jumps on its predecessors, and in a large game that chain reaction does not
die out by itself. So a state first appeals to its successors for a small change of their values.
"""

from __future__ import annotations

from typing import NamedTuple

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import kernel, subroutine
from equipoise.finite.solvers.correlated.proximal.simplex import (
    Scratch,
    solve_stage,
    worst_deviation,
)
from equipoise.finite.solvers.layout import Layout, fill_payoffs

SETTLED, MOVED, JUMPS = 0, 1, 2


class SweepSettings(NamedTuple):
    least_jump: float = 0.02  # of a player's range of rewards
    patience: float = 4.0  # the reversals after which a state's step shrinks
    appeals: float = 4.0  # they run out and come back slowly, or two states could pull for ever
    overshoot: float = 1.2  # an appeal asks for this many times what it needs
    requests: int = 16  # the shifts that one appeal tries
    tie_break: float = 1e-4  # costs this small choose among equilibria without moving the values
    before_values: float = 30  # and costs this large outweigh the values
    penalty: float = 2.0  # unit rewards below 0, from which on a reward is avoided
    centring_rounds: int = 8
    height: float = 0.7  # where a large game's values start, from its worst equilibria to its best
    leap_after: int = 10  # sweeps without a jump
    finest: float = 1e-11  # a gain or a residual that is rounding
    sharpened_rows: int = 5000  # up to here a settled policy is made exact
    rare: float = 1e-3  # of the mean occupancy; below it, a program's tolerance shows in the policy
    block_work: int = 15_000  # less work than this does not repay a thread
    most_blocks: int = 32


SWEEPS = SweepSettings()


class Memory(NamedTuple):
    """What the sweeps keep between visits."""

    policy: Floats  # (rows,)
    cost: Floats  # (rows,): what chooses among a state's equilibria
    strain: Floats  # (S, N): how far the last program missed the values; 0 where it held them
    residual: Floats  # (S, N): the policy's Q-value less the values, at the last visit
    heading: Floats  # (S, N): the residual at the last move
    turns: Floats  # (S,): the recent reversals of heading
    step: Floats  # (S,)
    appeals: Floats  # (S,): the recent appeals
    status: Integers  # (S,)


class Targets(NamedTuple):
    """What one sweep aims for."""

    slack: float  # the gain that a deviation may have
    aim: float  # and the gain that a program allows; less lets a policy outlive small changes
    still: float  # the residual under which a state is settled
    patience: float  # the reversals after which a state's step shrinks
    appeal: bool
    force: bool  # solve every state anew, as after a change of cost


@kernel
def sweep(
    layout: Layout,
    states: Integers,
    values: Floats,
    memory: Memory,
    targets: Targets,
    scratch: Scratch,
    alone: bool,
) -> None:
    """Visit these states in turn.

    An appeal reaches into other states, so it is made only if this thread runs `alone`.
    Otherwise a state that would jump is marked `JUMPS` and left for such a pass.
    """
    policy = memory.policy
    for state in states:
        first, last = layout.offsets[state], layout.offsets[state + 1]
        fill_payoffs(layout, state, values, scratch.payoffs)
        size = _fill_residual(layout, state, memory, scratch)
        gain = worst_deviation(layout, state, scratch, policy)[0]
        stale = targets.force or gain > targets.slack
        for player in range(values.shape[1]):
            # A state that is pushed further the way it has already failed to hold cannot hold now.
            miss = memory.residual[state, player]
            stale |= abs(miss) > targets.still and miss * memory.strain[state, player] <= 0
        if stale:
            _keep(policy, first, last, scratch.kept)
            solve_stage(layout, state, scratch, memory.cost, targets.aim, policy)
            before, size = size, _fill_residual(layout, state, memory, scratch)
            if (
                targets.appeal
                and size > SWEEPS.least_jump + before
                and gain > targets.slack
                and memory.appeals[state] < SWEEPS.appeals
            ):
                _restore(policy, first, last, scratch.kept)
                memory.status[state] = JUMPS
                if not alone:
                    continue
                # A state that keeps turning back is worth a larger disturbance elsewhere.
                harm = size * (0.5 + 0.2 * memory.turns[state])
                if _appeal(layout, state, values, memory, targets, scratch, harm):
                    memory.appeals[state] += 1
                    continue
                fill_payoffs(layout, state, values, scratch.payoffs)
                solve_stage(layout, state, scratch, memory.cost, targets.aim, policy)
            for player in range(values.shape[1]):
                miss = memory.residual[state, player]
                memory.strain[state, player] = miss if abs(miss) > SWEEPS.finest else 0.0
        memory.appeals[state] *= 0.985
        memory.status[state] = MOVED if size > targets.still else SETTLED
        if size > targets.still:
            _move(state, values, memory, targets)


@subroutine
def _move(state: int, values: Floats, memory: Memory, targets: Targets) -> None:
    agreement = size = 0.0
    for player in range(values.shape[1]):
        agreement += memory.residual[state, player] * memory.heading[state, player]
        memory.heading[state, player] = memory.residual[state, player]
        size = max(size, abs(memory.residual[state, player]))
    memory.turns[state] = 0.97 * memory.turns[state] + (agreement < 0) * (
        1.0 if size > SWEEPS.least_jump else 0.05
    )
    if agreement >= 0:
        growth = 1.1 if memory.turns[state] > 0.5 * targets.patience else 1.5
        memory.step[state] = min(1.0, growth * memory.step[state])
    elif memory.turns[state] > targets.patience:
        memory.step[state] *= 0.5
    for player in range(values.shape[1]):
        values[state, player] += memory.step[state] * memory.residual[state, player]


@subroutine
def _appeal(
    layout: Layout,
    state: int,
    values: Floats,
    memory: Memory,
    targets: Targets,
    scratch: Scratch,
    harm: float,
) -> bool:
    """Remove the state's worst deviation by shifting a later value by less than `harm`.

    The smallest shift is tried first. A state that cannot shift passes the request on to the
    states that its play leads to.
    """
    policy, asked, shifts = memory.policy, scratch.asked, scratch.shifts
    gain, player, told, action = worst_deviation(layout, state, scratch, policy)
    requests = 0
    for row in range(layout.offsets[state], layout.offsets[state + 1]):
        own = layout.actions[row, player]
        if policy[row] > 0 and own * layout.informed == told and own != action:
            # Raise a value that obedience leads to, or lower one that the deviation leads to.
            deviated = row + (action - own) * layout.strides[state, player]
            change = SWEEPS.overshoot * gain / (policy[row] * layout.discounts[player])
            requests = _ask(layout, row, change, harm, -1, scratch, requests)
            requests = _ask(layout, deviated, -change, harm, -1, scratch, requests)
    for _ in range(SWEEPS.requests):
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
        if _shift(layout, later, player, shift, harm, values, memory, targets, scratch):
            while asked[best, 1] >= 0:
                best = asked[best, 1]
                values[~asked[best, 0], player] += shifts[best]
            return True
        for row in range(layout.offsets[later], layout.offsets[later + 1]):
            if policy[row] > 0.2:
                change = shift / (policy[row] * layout.discounts[player])
                requests = _ask(layout, row, change, harm, best, scratch, requests)
    return False


@subroutine
def _ask(
    layout: Layout,
    row: int,
    change: float,
    most: float,
    serves: int,
    scratch: Scratch,
    requests: int,
) -> int:
    """List the shifts under `most` that would change the expected value after a row."""
    for entry in range(layout.starts[row], layout.starts[row + 1]):
        shift = change / layout.chances[entry]
        if abs(shift) < most and requests < len(scratch.shifts):
            scratch.asked[requests, 0] = layout.successors[entry]
            scratch.asked[requests, 1] = serves
            scratch.shifts[requests] = shift
            requests += 1
    return requests


@subroutine
def _shift(
    layout: Layout,
    state: int,
    player: int,
    shift: float,
    harm: float,
    values: Floats,
    memory: Memory,
    targets: Targets,
    scratch: Scratch,
) -> bool:
    """Shift one value of a state, if an equilibrium there allows it within `harm` of the others."""
    first, last = layout.offsets[state], layout.offsets[state + 1]
    fill_payoffs(layout, state, values, scratch.payoffs)
    for j in range(last - first):
        scratch.payoffs[player, j] -= shift
    _keep(memory.policy, first, last, scratch.kept)
    solve_stage(layout, state, scratch, memory.cost, targets.aim, memory.policy)
    size = _fill_residual(layout, state, memory, scratch)
    reached = shift + memory.residual[state, player]
    if reached / shift < 0.85 or size > harm:
        _restore(memory.policy, first, last, scratch.kept)
        return False
    values[state, player] += reached
    for other in range(values.shape[1]):
        memory.strain[state, other] = 0.0
    return True


@subroutine
def _fill_residual(layout: Layout, state: int, memory: Memory, scratch: Scratch) -> float:
    first, size = layout.offsets[state], 0.0
    for player in range(len(scratch.payoffs)):
        q = 0.0
        for j in range(layout.offsets[state + 1] - first):
            q += memory.policy[first + j] * scratch.payoffs[player, j]
        memory.residual[state, player] = q
        size = max(size, abs(q))
    return size


@subroutine
def _keep(policy: Floats, first: int, last: int, kept: Floats) -> None:
    for row in range(first, last):
        kept[row - first] = policy[row]


@subroutine
def _restore(policy: Floats, first: int, last: int, kept: Floats) -> None:
    for row in range(first, last):
        policy[row] = kept[row - first]
