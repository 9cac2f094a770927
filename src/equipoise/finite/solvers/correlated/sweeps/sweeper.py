"""The state of a run of proximal sweeps, and the steps that a schedule can take with it."""

from __future__ import annotations

import math
import threading

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import in_parallel
from equipoise.finite import evaluation
from equipoise.finite.solvers.correlated.model import blocks_of
from equipoise.finite.solvers.correlated.occupancy import policy_of
from equipoise.finite.solvers.correlated.sweeps.memory import Memory, Settings
from equipoise.finite.solvers.correlated.sweeps.stage import scratch_for
from equipoise.finite.solvers.correlated.sweeps.sweep import JUMPS, sweep
from equipoise.finite.solvers.correlated.task import Task

_RARE = 1e-3  # of the mean occupancy; below it, a program's tolerance shows in the policy


class Sweeper:
    """Values and a policy that sweeps bring into agreement."""

    def __init__(self, task: Task, policy: Floats, values: Floats | None = None) -> None:
        self.game, self.model, self.budget = task.game, task.model, task.budget
        if values is None:
            values = evaluation.values(self.game, policy, self.game.unit_rewards)
        self.values = values.copy()
        states = len(self.values)
        self.memory = Memory(
            policy=policy.copy(),
            price=np.zeros(len(policy)),
            strain=np.zeros_like(self.values),
            residual=np.zeros_like(self.values),
            heading=np.zeros_like(self.values),
            turns=np.zeros(states),
            step=np.ones(states),
            appeals=np.zeros(states),
            status=np.zeros(states, np.int64),
        )
        self._blocks = [np.arange(first, last) for first, last in blocks_of(self.model)]
        self._thread = threading.local()

    def sweep(self, settings: Settings) -> int:
        """Visit every state, and return how many have not settled."""
        if len(self._blocks) == 1:
            self._visit(self._blocks[0], self.values, settings, alone=True)
            return int(np.count_nonzero(self.memory.status))

        def visit(block: Integers) -> Floats:
            # A block sees its own new values and the others' old ones, on any number of threads.
            own = self.values.copy()
            self._visit(block, own, settings, alone=False)
            return own[block[0] : block[-1] + 1]

        self.values = np.concatenate(in_parallel(visit, self._blocks))
        self._visit(np.flatnonzero(self.memory.status == JUMPS), self.values, settings, alone=True)
        return int(np.count_nonzero(self.memory.status))

    def solve_states(self, slack: float | None = None) -> None:
        """Solve each state exactly, with the values held; given a `slack`, only those past it."""
        self.sweep(
            Settings(slack or 0.0, 0.0, math.inf, math.inf, appeal=False, force=slack is None)
        )

    def leap(self) -> None:
        """Move the values to where sweeps would take them if no policy changed.

        Values that their state holds, or that move in small steps, stay.
        """
        game, memory = self.game, self.memory
        weights = evaluation.weighing(game, memory.policy)
        play = weights @ game.transitions
        residual = (
            weights @ self.model.rewards + play @ (self.values * game.discounts) - self.values
        )
        chances = play.data
        for player, discount in enumerate(game.discounts):
            free = (memory.strain[:, player] != 0) & (memory.step > 0.3)
            play.data = chances * np.repeat(free, np.diff(play.indptr))
            self.values[:, player] += evaluation.discounted_sum(
                play, discount, residual[:, player] * free, accuracy=1e-3 * (1 - discount)
            )

    def _visit(self, states: Integers, values: Floats, settings: Settings, alone: bool) -> None:
        if not hasattr(self._thread, "scratch"):
            self._thread.scratch = scratch_for(self.model)
        if not self.budget.spent:
            sweep(self.model, states, values, self.memory, settings, self._thread.scratch, alone)


def nearest_equilibria(
    task: Task, policy: Floats, slack: float, values: Floats | None = None
) -> Floats:
    """Solve anew each state in which a deviation gains more than `slack`, with the values held."""
    sweeper = Sweeper(task, policy, values)
    sweeper.solve_states(slack)
    return sweeper.memory.policy


def completed(
    task: Task, occupancy: Floats, otherwise: Floats, values: Floats | None = None
) -> Floats:
    """The policy with this occupancy; where play never goes, each state solves its own program."""
    policy = policy_of(task.game, occupancy, otherwise)
    if np.add.reduceat(occupancy, task.game.offsets[:-1]).min() * len(task.game.states) > _RARE:
        return policy
    return nearest_equilibria(task, policy, 1e-8, values)
