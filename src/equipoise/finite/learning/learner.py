"""The finite learners: explore, estimate the game, find a policy, and bound its true gap."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Arrays, Floats, frozen
from equipoise.core.concepts import constraints_of
from equipoise.core.errors import InputError
from equipoise.core.verbs import assess
from equipoise.finite.game.game import ByState, FiniteGame
from equipoise.finite.game.policy import joint_policy
from equipoise.finite.game.tables import by_step
from equipoise.finite.learning import dbcpi, real_play
from equipoise.finite.learning.confidence import confidence_bound
from equipoise.finite.learning.costs import observed_names, with_estimates
from equipoise.finite.learning.explorer import Explorer
from equipoise.finite.learning.fitting import FINAL_GAP, concept_of, equilibrium_of
from equipoise.finite.learning.holdout import Holdout
from equipoise.finite.learning.plausible import PlausibleGames
from equipoise.finite.learning.tally import Tally
from equipoise.finite.learning.trial import Trial
from equipoise.finite.methods import ProximalSweeps
from equipoise.finite.solution import FiniteSolution
from equipoise.learning.blackbox import BlackBox
from equipoise.learning.learner import Learner, Task, quietly
from equipoise.learning.result import ConfidenceBound, Learned


class _Settings(NamedTuple):
    curve_points: tuple[float, ...] = 1 / 27, 1 / 9, 1 / 3  # of the steps; each costs a solve
    curve_gap: float = 1e-3  # on the estimated game
    least_round: int = 100  # steps
    growth: float = 1 / 16  # of the steps so far, in one round
    fit_at: float = 0.6  # of the steps; those up to `play_at` then sharpen that fit's bound
    play_at: float = 0.95  # of the steps; the rest are real play
    last_time: float = 0.15  # of a time limit, in which real play begins however few the steps
    sharper: float = 0.75  # a bound must be below this share of a later fit's, to be worth more


_SETTINGS = _Settings()


def new_learner(box: BlackBox, task: Task) -> FiniteLearner:
    if isinstance(task.method, dbcpi.Method):
        if task.horizon:
            raise InputError(f"{type(task.method).__name__} takes no horizon; the default does")
        if observed_names(task.concept):
            raise InputError(f"{type(task.method).__name__} observes no costs; the default does")
        return DBCPILearner(box, task, task.method)
    if isinstance(task.method, ProximalSweeps | None):
        return TrialLearner(box, task)
    raise InputError(
        f"a finite environment takes the methods DBCPI(), DensityLimit(), RewardPenalty() "
        f"and ProximalSweeps(), not {task.method!r}"
    )


class FiniteLearner(Learner[ByState]):
    """Certainty equivalence: the policy is an equilibrium of the estimated game."""

    name = "estimate and solve"

    def __init__(self, box: BlackBox, task: Task) -> None:
        super().__init__(box, task)
        self.concept = concept_of(task)
        self.explorer = Explorer(box, task.horizon, observed_names(self.concept))

    def play_round(self, rng: np.random.Generator) -> None:
        box, before = self.box, self.box.steps
        self._learn(rng)
        passed = any(before < share * box.limit <= box.steps for share in _SETTINGS.curve_points)
        # An early first point also refuses a bad objective before many steps are spent.
        if (passed or not self.history) and box.open:
            self._assess(_SETTINGS.curve_gap)

    def result(self) -> Learned[ByState] | None:
        return self._assess(FINAL_GAP)

    def memory(self) -> Arrays:
        return self.explorer.memory()

    def recall(self, memory: Arrays) -> None:
        self.explorer.recall(memory)

    def _learn(self, rng: np.random.Generator) -> None:
        self.explorer.explore(self._round_length(), rng)

    def _round_length(self) -> int:
        """Long enough to cross the states that are known."""
        seen = int(self.explorer.tally.seen.sum())
        progress.report(f"{self.box.steps:,} steps: {seen:,} states seen")
        return max(_SETTINGS.least_round, int(_SETTINGS.growth * self.box.steps), 4 * seen)

    def _policy(self, model: FiniteGame, gap: float) -> Floats:
        return equilibrium_of(model, self.explorer.tally, self.task, gap)

    def _fit(self, gap: float) -> FiniteSolution:
        model = self.explorer.estimated_game(self.task.discount)
        tally = self.explorer.tally
        return self._solution(model, tally, tally.playable(self._policy(model, gap)))

    def _solution(self, model: FiniteGame, tally: Tally, policy: Floats) -> FiniteSolution:
        concept = with_estimates(self.concept, tally, model)
        with quietly():
            return assess(model, model.by_state(policy), concept, method=self.name)

    def _bound(self, fit: FiniteSolution, holdout: Holdout | None = None) -> ConfidenceBound:
        tally, exist = self.explorer.tally, not self.explorer.env.joint
        return confidence_bound(tally, fit, self.task, all_states_exist=exist, holdout=holdout)

    def _assess(self, gap: float) -> Learned[ByState] | None:
        if not self.explorer.tally.tries.any():
            return None
        fit = self._fit(gap)
        return self._result(fit, self._bound(fit))

    def _result(self, fit: FiniteSolution, bound: ConfidenceBound) -> Learned[ByState]:
        tally = self.explorer.tally
        self._record(fit.start_values.sum(), bound.gap)
        policy = _by_state(tally, tally.folded(fit.policy_table))
        values = fit.values
        if steps := self.task.horizon:
            policy, values = by_step(policy, steps), by_step(values, steps)
        policy = joint_policy(policy, fit.game, steps)
        return self._learned(policy, fit.concept, values, fit.objective, fit.game, bound)


class TrialLearner(FiniteLearner):
    """Keeps its last steps to try a policy out, first for a sharp bound and then in real play.

    The first part is left out while some row is untried, as exploring then does more good, and
    with a horizon or constraints.
    """

    _trial: Trial | None = None
    _seconds = 0.0  # that were left for play in the first round

    def result(self) -> Learned[ByState] | None:
        if self._trial is None:
            return super().result()
        trial = self._finalist()
        bound = self._bound(trial.fit, trial.holdout)
        gap = min(bound.gap, bound.tolerance)
        if not bound.defect and (defect := real_play.disagreement(trial.episodes, trial.fit, gap)):
            bound = replace(bound, holds=False, defect=defect)
        return replace(self._result(trial.fit, bound), real_play=real_play.summary(trial.episodes))

    def memory(self) -> Arrays:
        return super().memory() | (self._trial.memory() if self._trial else {})

    def recall(self, memory: Arrays) -> None:
        super().recall(memory)

        def fitted(tally: Tally, policy: Floats) -> FiniteSolution:
            model = self.explorer.estimated_game(self.task.discount, tally=tally)
            return self._solution(model, tally, policy)

        if memory.get("limit", 0) >= self.box.limit:  # more steps call for a new fit
            self._trial = Trial.recalled(memory, self.explorer.tally, fitted)

    def _learn(self, rng: np.random.Generator) -> None:
        box, tally, discount = self.box, self.explorer.tally, self.task.discount
        fit_at, play_at = (ceil(own * box.limit) for own in (_SETTINGS.fit_at, _SETTINGS.play_at))
        self._seconds = self._seconds or box.budget.seconds_left
        hurried = box.budget.seconds_left < _SETTINGS.last_time * self._seconds
        if (box.steps >= play_at or hurried) and tally.tries.any():
            trial = self._trial = self._finalist()
            if box.steps < play_at:
                trial.limit = box.steps  # so that a resumed run fits anew
            length = real_play.episode_length(discount, min(box.limit - play_at, box.steps // 10))
            batch, times = self.explorer.follow(trial.fit.policy_table, box.limit, length, rng)
            trial.add(batch, discount, times)
        else:
            plain = not (self.task.horizon or constraints_of(self.concept))
            early = plain and box.steps >= fit_at and not self._trial
            if early and self._all_tried():
                trial = self._trial = self._new_trial()
                games = PlausibleGames(tally, self.task)
                trial.holdout = Holdout.planned(games, trial.fit, self.task, play_at - box.steps)
            goal = fit_at if box.steps < fit_at else max(play_at, box.steps + 1)
            steps, counts = min(self._round_length(), goal - box.steps), None
            if self._trial and (holdout := self._trial.holdout):
                counts = holdout.counts()
            batch = self.explorer.explore(steps, rng, counts)
            if self._trial:
                self._trial.add(batch, discount)
        if self.explorer.tally is not tally:  # the states have new numbers
            self._trial = None

    def _all_tried(self) -> bool:
        tally = self.explorer.tally
        rows = tally.played_rows(np.flatnonzero(tally.seen)) if tally.seen.any() else [0]
        return bool(tally.tries[rows].all())

    def _new_trial(self) -> Trial:
        return Trial(self.box.limit, deepcopy(self.explorer.tally), self._fit(FINAL_GAP))

    def _finalist(self) -> Trial:
        """The policy on trial if its bound is much the sharper, and else a fit to all steps."""
        if (early := self._trial) and len(early.episodes):
            return early
        late = self._new_trial()
        if early is None:
            return late
        sharp, plain = self._bound(early.fit, early.holdout), self._bound(late.fit)
        return early if sharp.gap < _SETTINGS.sharper * plain.gap else late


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
