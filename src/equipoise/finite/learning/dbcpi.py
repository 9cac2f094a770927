"""Density-based correlated policy iteration with TD evaluation, and its two baselines.

Algorithm 1 of Zhang et al., "Learning Density-Based Correlated Equilibria for Markov Games", turns
between a linear program over occupancy measures, given Q, and TD(0) for the new policy's Q. That is
off-policy, so the explorer picks the actions. The program's transitions are the observed ones.
"""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.concepts import Concept, Mediated
from equipoise.core.errors import InputError
from equipoise.core.kernels import kernel
from equipoise.core.objectives import Safety, Welfare
from equipoise.finite import evaluation
from equipoise.finite.goals import exact_goal
from equipoise.finite.learning.explorer import Explorer
from equipoise.finite.learning.methods import DensityLimit, RewardPenalty
from equipoise.finite.learning.tally import Batch
from equipoise.finite.methods import DBCPI
from equipoise.finite.solvers.correlated.occupancy import OccupancyProgram

Method = DBCPI | DensityLimit | RewardPenalty

_GROWTH = 1.25  # of the samples, after which the program takes up the transitions anew


class PolicyIteration:
    """The algorithm's state. Several may learn from one explorer's steps.

    Attributes:
        q, policy, occupancy: (rows, N), (rows,), and the last program's answer as (rows,) shares, 0
            before the first.
    """

    def __init__(
        self, explorer: Explorer, concept: Concept, method: Method, discount: float
    ) -> None:
        self._explorer, self._method, self._discount = explorer, method, discount
        self.rounds = method if isinstance(method, DBCPI) else method.rounds
        self._concept, self._avoided = _program(concept, method, discount)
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
            self.policy = evaluation.policy_of(self._model, occupancy, self.policy)
        done = (first_step + np.arange(len(batch.rows))) / max(last_step - 1, 1)
        rates = rounds.first_rate * (rounds.last_rate / rounds.first_rate) ** done
        policy = tally.folded(self.policy).reshape(tally.states, -1)
        rewards = batch.rewards - self._penalties[batch.rows]
        _evaluate(self.q, policy, batch.rows, rewards, batch.successors, rates, self._discount)

    def _build(self) -> None:
        model = self._explorer.estimated_game(self._discount)
        self._penalties: Floats = np.zeros((len(self.policy), 1))
        if self._avoided is not None and isinstance(self._method, RewardPenalty):
            marked = list(map(model.state_index, cast(tuple[str, ...], self._avoided.states)))
            self._penalties[np.isin(model.row_states, marked)] = self._method.penalty
            model = self._explorer.estimated_game(self._discount, self._penalties)
        goal = exact_goal(model, self._concept).in_unit_rewards(model)
        informed, budget = self._concept.informed, self._explorer.env.box.budget
        self._model, self._program = model, OccupancyProgram(model, goal, informed, budget)
        self._built_at = int(self._explorer.tally.tries.sum())


def _program(concept: Concept, method: Method, discount: float) -> tuple[Mediated, Safety | None]:
    """What the linear program is asked for, and where rewards are lowered."""
    name = type(method).__name__
    if not isinstance(concept, Mediated):
        raise InputError(f"{name} learns correlated equilibria, not a {concept.title}")
    if concept.objective is not None and not concept.objective.convex:
        raise InputError(f"{name} needs one linear program, and {concept.objective} takes several")
    if isinstance(method, DBCPI):
        return concept, None
    objective, limits, avoided = concept.objective, tuple(concept.subject_to), None
    if isinstance(method, RewardPenalty):
        if not isinstance(objective, Safety):
            raise InputError(f"{name} needs the objective Safety(states), to know where it applies")
        avoided = objective
    elif objective is None or objective.maximised:
        raise InputError(f"{name} needs the objective Safety, Frequency or Fairness to limit")
    else:
        limits += (objective <= method.error * (1 - discount),)
    return replace(concept, objective=Welfare(), subject_to=limits), avoided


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
