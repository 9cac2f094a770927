"""Density-based correlated policy iteration with TD evaluation, and its two baselines.

Algorithm 1 does not say who picks the actions. Its update is off-policy and its program needs Q
for every joint action, so the explorer does. The program's transitions are the observed ones.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Arrays, Floats, Integers
from equipoise.core.concepts import Concept, Correlated, Mediated
from equipoise.core.errors import InputError
from equipoise.core.kernels import kernel
from equipoise.core.objectives import Safety, Welfare
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.goals import exact_goal
from equipoise.finite.learning.explorer import Explorer
from equipoise.finite.learning.learner import FiniteLearner, estimated_game
from equipoise.finite.learning.tally import Batch
from equipoise.finite.methods import DBCPI
from equipoise.finite.solvers.correlated.occupancy import OccupancyProgram, policy_of
from equipoise.learning.blackbox import BlackBox
from equipoise.learning.learner import Task
from equipoise.learning.methods import DensityLimit, RewardPenalty

Method = DBCPI | DensityLimit | RewardPenalty

_GROWTH = 1.25  # of the samples, after which the program takes up the transitions anew


class PolicyIteration:
    """The algorithm's state. Several may learn from one explorer's steps.

    Attributes
    ----------
    q, policy, occupancy
        (rows, N), (rows,), and the last program's answer as (rows,) shares, 0 before the first.
    """

    def __init__(
        self, explorer: Explorer, concept: Concept, method: Method, discount: float
    ) -> None:
        self._explorer, self._method, self._discount = explorer, method, discount
        self.rounds = method if isinstance(method, DBCPI) else method.rounds
        self._asked, self._concept = concept, _program_concept(concept, method, discount)
        self.restart()

    def restart(self) -> None:
        tally = self._explorer.tally
        self.q, self.occupancy = np.zeros(tally.mean.shape), np.zeros(len(tally.mean))
        self.policy = np.full(len(tally.mean), 1 / tally.width)
        self._built_at = 0

    def update(self, batch: Batch, first_step: int, last_step: int) -> None:
        """One iteration, on the steps from `first_step` of a run that ends at `last_step`."""
        tally, rounds = self._explorer.tally, self.rounds
        if len(self.policy) != len(tally.tries):  # the states have new numbers
            self.restart()
        if not len(batch.rows):
            return
        if tally.tries.sum() >= _GROWTH * self._built_at:
            self._build()
        played = tally.played_rows().ravel()
        if (occupancy := self._program.occupancy(self.q[played])) is not None:
            self.occupancy = occupancy
            self.policy = policy_of(self._model, occupancy, self.policy)
        done = (first_step + np.arange(len(batch.rows))) / max(last_step - 1, 1)
        rates = rounds.first_rate * (rounds.last_rate / rounds.first_rate) ** done
        policy = tally.folded(self.policy).reshape(tally.states, -1)
        rewards = batch.rewards - self._penalties[batch.rows, None]
        _evaluate(self.q, policy, batch.rows, rewards, batch.successors, rates, self._discount)

    def _build(self) -> None:
        model = estimated_game(self._explorer, self._discount)
        self._penalties: np.ndarray = np.zeros(len(self.policy))
        if isinstance(self._method, RewardPenalty):
            assert isinstance(self._asked, Mediated) and isinstance(self._asked.objective, Safety)
            marked = list(map(model.state_index, cast(Any, self._asked.objective.states)))
            self._penalties = self._method.penalty * np.isin(model.row_states, marked)
            rewards = model.by_state(model.reward_table - self._penalties[:, None])
            model = FiniteGame(
                rewards,
                model.transitions,
                self._discount,
                model.initial,
                model.states,
                model.players,
            )
        goal = exact_goal(model, self._concept).in_unit_rewards(model)
        informed, budget = isinstance(self._concept, Correlated), self._explorer.view.box.budget
        self._model, self._program = model, OccupancyProgram(model, goal, informed, budget)
        self._built_at = int(self._explorer.tally.tries.sum())


class DBCPILearner(FiniteLearner):
    def __init__(self, box: BlackBox, task: Task, method: Method) -> None:
        super().__init__(box, task)
        self.name = type(method).__name__
        self._iteration = PolicyIteration(self.explorer, self.concept, method, task.discount)
        rounds = self._iteration.rounds
        box.limit = min(box.limit, rounds.iterations * rounds.td_steps)

    def memory(self) -> Arrays:
        return super().memory() | {"q": self._iteration.q, "policy": self._iteration.policy}

    def recall(self, memory: Arrays) -> None:
        super().recall(memory)
        self._iteration.restart()
        self._iteration.q[:], self._iteration.policy[:] = memory["q"], memory["policy"]

    def _learn(self, rng: np.random.Generator) -> None:
        box, rounds = self.box, self._iteration.rounds
        first_step = box.steps
        self._iteration.update(self.explorer.explore(rounds.td_steps, rng), first_step, box.limit)
        progress.report(f"{box.steps:,} steps: iteration {-(-box.steps // rounds.td_steps)}")

    def _policy(self, model: FiniteGame, gap: float) -> Floats:
        if len(self._iteration.policy) != len(model.reward_table):
            self._iteration.restart()
        return self._iteration.policy


def _program_concept(concept: Concept, method: Method, discount: float) -> Mediated:
    """What the linear program is asked for."""
    name = type(method).__name__
    if not isinstance(concept, Mediated):
        raise InputError(f"{name} learns correlated equilibria, not a {concept.title}")
    if isinstance(method, DBCPI):
        return concept
    objective, limits = concept.objective, tuple(concept.subject_to)
    if isinstance(method, RewardPenalty):
        if not isinstance(objective, Safety):
            raise InputError(f"{name} needs the objective Safety(states), to know where it applies")
    elif objective is None or objective.maximised:
        raise InputError(f"{name} needs the objective Safety, Frequency or Fairness to limit")
    else:
        limits += (objective <= method.error * (1 - discount),)
    return replace(concept, objective=Welfare(), subject_to=limits)


@kernel
def _evaluate(
    q: Floats,
    policy: Floats,
    rows: Integers,
    rewards: Floats,
    successors: Integers,
    rates: Floats,
    discount: float,
) -> None:
    """Lines 9 to 14 of Algorithm 1. `policy` is (S, joint actions); successor S ends play."""
    states, width = policy.shape
    for step in range(len(rows)):
        row, state = rows[step], successors[step]
        for player in range(q.shape[1]):
            value = 0.0
            for action in range(width if state < states else 0):
                value += policy[state, action] * q[state * width + action, player]
            q[row, player] += rates[step] * (
                rewards[step, player] + discount * value - q[row, player]
            )
