"""What proximal sweeps keep between visits, and the small kernels that read and write it."""

from __future__ import annotations

from typing import NamedTuple

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import inner_kernel
from equipoise.finite.solvers.correlated.model import Model
from equipoise.finite.solvers.correlated.sweeps.stage import Scratch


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


@inner_kernel
def fill_residual(model: Model, state: int, memory: Memory, scratch: Scratch) -> float:
    first, size = model.offsets[state], 0.0
    for player in range(len(scratch.payoffs)):
        worth = 0.0
        for j in range(model.offsets[state + 1] - first):
            worth += memory.policy[first + j] * scratch.payoffs[player, j]
        memory.residual[state, player] = worth
        size = max(size, abs(worth))
    return size


@inner_kernel
def keep(policy: Floats, first: int, last: int, kept: Floats) -> None:
    for row in range(first, last):
        kept[row - first] = policy[row]


@inner_kernel
def restore(policy: Floats, first: int, last: int, kept: Floats) -> None:
    for row in range(first, last):
        policy[row] = kept[row - first]
