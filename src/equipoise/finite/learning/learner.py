"""The finite learners: explore, estimate the game, find a policy, and bound its true gap."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Arrays, Floats, frozen
from equipoise.core.concepts import Correlated
from equipoise.core.errors import InputError
from equipoise.core.verbs import assess, best_candidate
from equipoise.finite.game.game import ByState, FiniteGame
from equipoise.finite.learning import dbcpi
from equipoise.finite.learning.confidence import confidence_bound
from equipoise.finite.learning.explorer import Explorer
from equipoise.finite.learning.tally import Tally
from equipoise.finite.methods import ProximalSweeps
from equipoise.learning.blackbox import BlackBox
from equipoise.learning.learner import Learner, Task, quietly
from equipoise.learning.result import Learned


class _Settings(NamedTuple):
    curve_points: tuple[float, ...] = 1 / 27, 1 / 9, 1 / 3  # of the steps; each costs a solve
    curve_gap: float = 1e-3  # on the estimated game
    final_gap: float = 1e-6
    least_round: int = 100  # steps
    growth: float = 1 / 16  # of the steps so far, in one round


_SETTINGS = _Settings()


def new_learner(box: BlackBox, task: Task) -> FiniteLearner:
    if isinstance(task.method, dbcpi.Method):
        return DBCPILearner(box, task, task.method)
    if isinstance(task.method, ProximalSweeps | None):
        return FiniteLearner(box, task)
    raise InputError(
        f"a finite environment takes the methods DBCPI(), DensityLimit(), RewardPenalty() "
        f"and ProximalSweeps(), not {task.method!r}"
    )


class FiniteLearner(Learner[ByState]):
    """Certainty equivalence: the policy is an equilibrium of the estimated game."""

    name = "estimate and solve"

    def __init__(self, box: BlackBox, task: Task) -> None:
        super().__init__(box, task)
        if task.constraints is not None:
            raise InputError(
                "constraints(x, u) belongs to continuous environments; "
                "a finite one takes limits in Correlated(subject_to=...), or action masks"
            )
        self.concept = task.concept or Correlated()
        self.concept.check("finite")
        self.explorer = Explorer(box)

    def play_round(self, rng: np.random.Generator) -> None:
        box, before = self.box, self.box.steps
        self._learn(rng)
        passed = any(before < share * box.limit <= box.steps for share in _SETTINGS.curve_points)
        # An early first point also refuses a bad objective before many steps are spent.
        if (passed or not self.history) and box.open:
            self._assess(_SETTINGS.curve_gap)

    def result(self) -> Learned[ByState] | None:
        return self._assess(_SETTINGS.final_gap)

    def memory(self) -> Arrays:
        return self.explorer.memory()

    def recall(self, memory: Arrays) -> None:
        self.explorer.recall(memory)

    def _learn(self, rng: np.random.Generator) -> None:
        # A round is long enough to cross the states that are known.
        steps = max(_SETTINGS.growth * self.box.steps, 2 * self.explorer.tally.seen.sum())
        self.explorer.explore(max(_SETTINGS.least_round, int(steps)), rng)
        progress.report(f"{self.box.steps:,} steps: {self.explorer.tally.seen.sum():,} states seen")

    def _policy(self, model: FiniteGame, gap: float) -> Floats:
        """One probability for each of the model's rows."""
        options = {"method": self.task.method, "tolerance": gap, "seed": self.task.seed}
        with quietly():  # the bound counts whatever gap is left
            found = best_candidate(model, self.concept, **options)
        return np.asarray(found.policy_table)

    def _assess(self, gap: float) -> Learned[ByState] | None:
        tally = self.explorer.tally
        if not tally.tries.any():
            return None
        model = self.explorer.estimated_game(self.task.discount)
        acted = np.bincount(model.row_states, tally.tries)[model.row_states] > 0
        table = tally.folded(np.where(acted, self._policy(model, gap), 1 / tally.width))
        found = assess(model, model.by_state(table), self.concept, method=self.name)
        bound = confidence_bound(tally, found, self.task, not self.explorer.env.joint)
        self._record(model.initial @ found.values.sum(axis=1), bound.gap)
        policy = _by_state(tally, table)
        return self._learned(policy, self.concept, found.values, found.objective, model, bound)


class DBCPILearner(FiniteLearner):
    def __init__(self, box: BlackBox, task: Task, method: dbcpi.Method) -> None:
        super().__init__(box, task)
        self.name = type(method).__name__
        self._iteration = dbcpi.PolicyIteration(self.explorer, self.concept, method, task.discount)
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


def _by_state(tally: Tally, table: Floats) -> ByState:
    """Where masks only ever hide the last actions, each state's array leaves them out."""
    policy, masks = frozen(table.reshape(tally.states, *tally.axes)), tally.masks()
    if tally.allowed.all() or any((mask[:, 1:] > mask[:, :-1]).any() for mask in masks):
        return policy
    counts = np.transpose([mask.sum(axis=1) for mask in masks]).tolist()
    return tuple(own[tuple(map(slice, shape))] for own, shape in zip(policy, counts, strict=True))
