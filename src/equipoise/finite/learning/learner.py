"""The default finite learner: explore, estimate the game, solve it, and bound the true gap."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Arrays, Floats, frozen
from equipoise.core.concepts import Correlated
from equipoise.core.errors import InputError
from equipoise.core.verbs import assess, best_candidate
from equipoise.finite.game.game import ByState, FiniteGame
from equipoise.finite.learning.confidence import confidence_bound
from equipoise.finite.learning.explorer import Explorer
from equipoise.finite.learning.tally import Tally
from equipoise.learning.blackbox import BlackBox
from equipoise.learning.learner import Learner, Task, quietly
from equipoise.learning.result import Learned, Record

DEFAULT_TOLERANCE = 0.05
_CURVE_POINTS = 1 / 27, 1 / 9, 1 / 3  # of the steps; each costs a solve
_CURVE_GAP, _FINAL_GAP = 1e-3, 1e-6  # on the estimated game


class FiniteLearner(Learner):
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

    @property
    def tally(self) -> Tally:
        return self.explorer.tally

    def play_round(self, rng: np.random.Generator) -> None:
        before = self.box.steps
        self._learn(rng)
        passed = any(before < share * self.box.limit <= self.box.steps for share in _CURVE_POINTS)
        # An early first point also refuses a bad objective before many steps are spent.
        if (passed or not self.history) and self.box.open:
            self._assess(_CURVE_GAP)

    def result(self) -> Learned | None:
        return self._assess(_FINAL_GAP)

    def memory(self) -> Arrays:
        return self.explorer.memory()

    def recall(self, memory: Arrays) -> None:
        self.explorer.recall(memory)

    def _learn(self, rng: np.random.Generator) -> None:
        # A round is long enough to cross the states that are known.
        steps = max(100, self.box.steps // 16, 2 * int(self.tally.seen.sum()))
        self.explorer.explore(steps, rng)
        progress.report(f"{self.box.steps:,} steps: {self.tally.seen.sum():,} states seen")

    def _policy(self, model: FiniteGame, gap: float) -> Floats:
        """One probability for each of the model's rows."""
        options = {"method": self.task.method, "tolerance": gap, "seed": self.task.seed}
        with quietly():  # the bound counts whatever gap is left
            found = best_candidate(model, self.concept, **options)
        return np.asarray(found.policy_table)

    def _assess(self, gap: float) -> Learned | None:
        tally, task, view = self.tally, self.task, self.explorer.view
        if not tally.tries.any():
            return None
        model = estimated_game(self.explorer, task.discount)
        acted = np.bincount(model.row_states, tally.tries)[model.row_states] > 0
        table = tally.folded(np.where(acted, self._policy(model, gap), 1 / tally.width))
        solution = assess(model, model.by_state(table), self.concept, method=self.name)
        bound = confidence_bound(
            tally,
            table.reshape(tally.states, *view.action_counts),
            solution.values,
            solution.certificate.scales,
            discount=task.discount,
            informed=isinstance(self.concept, Correlated),
            confidence=task.confidence,
            tolerance=task.tolerance or DEFAULT_TOLERANCE,
            all_states_exist=not view.joint,
            reward_range=task.reward_range,
        )
        if solution.unmet:
            bound = replace(bound, holds=False, defect=f"it breaks {', '.join(solution.unmet)}")
        self.record(
            Record(self.box.steps, float(model.initial @ solution.values.sum(1)), bound.gap)
        )
        return Learned(
            policy=_by_state(tally, table),
            concept=self.concept,
            method=self.name,
            values=solution.values,
            objective=solution.objective,
            history=tuple(self.history),
            steps=self.box.steps,
            _model=model,
            _verdict=bound,
        )


def estimated_game(explorer: Explorer, discount: float) -> FiniteGame:
    tally, view = explorer.tally, explorer.view
    rows = tally.played_rows().ravel()
    rewards = tally.rewards()[rows].reshape(tally.states, *view.action_counts, -1)
    return FiniteGame(
        np.moveaxis(rewards, -1, 1),
        tally.transitions()[rows],
        discount,
        tally.starts / tally.starts.sum(),
        states=view.state_labels(),
        actions=view.action_labels(),
        players=view.box.players,
    )


def _by_state(tally: Tally, table: Floats) -> ByState:
    """Where masks only ever hide the last actions, each state's array leaves them out."""
    policy, masks = frozen(table.reshape(tally.states, *tally.axes)), tally.masks()
    if tally.allowed.all() or any((mask[:, 1:] > mask[:, :-1]).any() for mask in masks):
        return policy
    counts = np.transpose([mask.sum(axis=1) for mask in masks]).tolist()
    return tuple(own[tuple(map(slice, shape))] for own, shape in zip(policy, counts, strict=True))
