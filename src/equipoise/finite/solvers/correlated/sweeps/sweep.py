"""One proximal sweep: each state moves its values to the nearest that its equilibria allow.

Most states can stay where they are or follow their successors smoothly. One that would have to jump
to another equilibrium first appeals to its successors.
"""

from __future__ import annotations

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import inner_kernel, kernel
from equipoise.finite.solvers.correlated.model import Model, fill_payoffs
from equipoise.finite.solvers.correlated.sweeps.appeal import appeal
from equipoise.finite.solvers.correlated.sweeps.memory import (
    Memory,
    Settings,
    fill_residual,
    keep,
    restore,
)
from equipoise.finite.solvers.correlated.sweeps.stage import Scratch, solve_stage, worst_deviation

SETTLED, MOVED, JUMPS = 0, 1, 2
LEAST_JUMP = 0.02  # of a player's range of rewards
# Two states can pull one value to and fro for ever, so appeals run out and come back slowly.
_APPEALS = 4.0


@kernel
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
        size = fill_residual(model, state, memory, scratch)
        gain = worst_deviation(model, state, scratch, policy)[0]
        stale = settings.force or gain > settings.slack
        for player in range(values.shape[1]):
            # A state that is pushed further the way it has already failed to hold cannot hold now.
            miss = memory.residual[state, player]
            stale |= abs(miss) > settings.still and miss * memory.strain[state, player] <= 0
        if stale:
            keep(policy, first, last, scratch.kept)
            solve_stage(model, state, scratch, memory.price, settings.aim, policy)
            before, size = size, fill_residual(model, state, memory, scratch)
            if (
                settings.appeal
                and size > LEAST_JUMP + before
                and gain > settings.slack
                and memory.appeals[state] < _APPEALS
            ):
                restore(policy, first, last, scratch.kept)
                memory.status[state] = JUMPS
                if not alone:
                    continue
                # A state that keeps turning back is worth a larger disturbance elsewhere.
                harm = size * (0.5 + 0.2 * memory.turns[state])
                if appeal(model, state, values, memory, settings, scratch, harm):
                    memory.appeals[state] += 1
                    continue
                fill_payoffs(model, state, values, scratch.payoffs)
                solve_stage(model, state, scratch, memory.price, settings.aim, policy)
            for player in range(values.shape[1]):
                miss = memory.residual[state, player]
                memory.strain[state, player] = miss if abs(miss) > 1e-11 else 0.0
        memory.appeals[state] *= 0.985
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
        1.0 if size > LEAST_JUMP else 0.05
    )
    if agreement >= 0:
        growth = 1.1 if memory.turns[state] > 0.5 * settings.patience else 1.5
        memory.step[state] = min(1.0, growth * memory.step[state])
    elif memory.turns[state] > settings.patience:
        memory.step[state] *= 0.5
    for player in range(values.shape[1]):
        values[state, player] += memory.step[state] * memory.residual[state, player]
