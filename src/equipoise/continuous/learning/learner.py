"""The default continuous learner: fit a model, optimise through it, and confirm by real play."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from equipoise.continuous.game.policies import Policy
from equipoise.continuous.learning.exa import ExaLearner
from equipoise.continuous.learning.exploration import explore, scout
from equipoise.continuous.learning.fitted_game import verdict
from equipoise.continuous.learning.flattened import FlatEnvironment
from equipoise.continuous.learning.methods import Exa, ModelBased
from equipoise.continuous.learning.planner import Conclusion, Planner
from equipoise.continuous.learning.safety_filter import SafetyFilter
from equipoise.continuous.learning.trials import Candidate, Report, Trials
from equipoise.core.arrays import Arrays
from equipoise.core.concepts import Nash, PotentialOptimum
from equipoise.core.errors import InputError
from equipoise.core.game import horizon
from equipoise.core.progress import Budget
from equipoise.learning.blackbox import BlackBox
from equipoise.learning.learner import Learner, Task
from equipoise.learning.result import EnvironmentFailed, Learned


class _Settings(NamedTuple):
    random_steps: int = 250  # before the first fit
    round_trials: float = 0.1  # the share of a round that goes to its candidate's trial
    final_trials: float = 0.15  # and of all steps, to the last trials
    fewest_steps: int = 40  # with fewer, none can be spared for trials
    fewest_episodes: int = 20
    remainder: float = 0.05  # of the discounted weight, at which an episode ends
    longest: int = 1000  # steps of an episode


_SETTINGS = _Settings()


def new_learner(box: BlackBox, task: Task) -> Learner[Policy]:
    if task.reward_range or task.cost_range:
        name = "reward_range" if task.reward_range else "cost_range"
        raise InputError(f"{name} serves the confidence bound of a finite environment only")
    if task.horizon is not None and (isinstance(task.method, Exa) or box.limit < task.horizon):
        raise InputError("a horizon needs the default method, and steps for at least one episode")
    if isinstance(method := task.method, Exa):
        return ExaLearner(box, task, method)
    if method is None or isinstance(method, ModelBased):
        return ContinuousLearner(box, task, method or ModelBased())
    raise InputError(
        f"a continuous environment takes the method Exa(), ModelBased() or None, not {method!r}"
    )


class ContinuousLearner(Learner[Policy]):
    """Each round doubles the samples, around the policy of highest welfare in the model so far.

    That policy is also tried as it is. The last steps try the final policy beside those rivals.
    """

    name = "fit and optimise"

    def __init__(self, box: BlackBox, task: Task, method: ModelBased) -> None:
        super().__init__(box, task)
        if not isinstance(task.concept, PotentialOptimum | Nash | None):
            raise InputError(
                "a continuous environment has the concepts PotentialOptimum() and Nash(), "
                f"not a {task.concept.title}"
            )
        self._env = FlatEnvironment(box, horizon=task.horizon)
        self._safety = SafetyFilter(self._env, task.constraints)
        self._planner = Planner(self._safety, task, method)
        ahead = task.horizon or min(horizon(task.discount, _SETTINGS.remainder), _SETTINGS.longest)
        length = task.horizon or min(ahead, max(int(_SETTINGS.final_trials * box.limit), 1))
        self._ahead = ahead
        self._trials = Trials(self._safety, task.discount, length, task.seed)
        self._rivals: list[Candidate] = []
        self._conclusion: Conclusion | None = None
        self._concluded_at, self._last_episodes = 0, list[tuple[int, int]]()
        self._failed = False

    def play_round(self, rng: np.random.Generator) -> None:
        try:
            if self.box.steps < (end := self.box.limit - self._reserve(self.box.limit)):
                self._explore(end, rng)
            else:
                self._confirm(self.box.limit)
        except EnvironmentFailed:
            self._failed = True
            raise

    def result(self) -> Learned[Policy] | None:
        if self._env.rows < 2:
            return None
        box, trials = self.box, self._trials
        if box.open and not (self._failed or box.interrupted):  # the time for exploring is over
            try:
                self._confirm(min(box.limit, box.steps + self._reserve(box.steps)))
            except EnvironmentFailed as error:
                self._failed = True
                error.result = self.result()
                raise
        found = self._conclude()
        last, forecaster = found.candidate, found.forecaster
        rivals = [own for own in self._rivals if own.episodes and found.has_rivals]
        # If a stop left it untried, the last one that was tried stands in.
        best = latest = last if last.episodes or not rivals else rivals[-1]
        report = trials.report(latest, forecaster) if latest.episodes else None
        defect = self._defect(report)
        if report and (best := trials.winner(rivals, latest, report)) is not latest:
            report = trials.report(best, forecaster)
            defect = self._defect(report) or (defect and f"for a later candidate, {defect}")
        if defect is None and forecaster.drowned:
            defect = "the rewards are too noisy for these steps to show what the actions are worth"
        self._update_constraints()
        policy = self._safety.laid_out(
            found.solved[0] if found.solved and best is last else self._safety.policy(best.rule)
        )
        values = forecaster.values(best.rule)
        objective = None
        if (control := found.control) is not None:
            objective = float(
                (values if control is forecaster else control.values(best.rule)).mean()
            )
        solved = found.solved[1] if found.solved and best is last else None
        self._record((report.values if report else values).sum())
        judge = partial(verdict, found.judged, policy, found.concept, self.task, defect, solved)
        return replace(
            self._learned(policy, found.concept, values, objective, found.game, judge),
            real_play=report and report.real_play,
            doubt=defect,
            parameters=tuple(forecaster.fitted.parameters.tolist()) or None,
        )

    def memory(self) -> Arrays:
        tried = enumerate([*(own.episodes for own in self._rivals), self._last_episodes])
        episodes = [(k, *episode) for k, own in tried for episode in own]
        counts = [len(self._rivals), self._safety.fitted_to, self._concluded_at]
        arrays = {"counts": np.array(counts), "episodes": np.array(episodes, int).reshape(-1, 3)}
        return (
            arrays | self._planner.memory([own.rule for own in self._rivals]) | self._env.memory()
        )

    def recall(self, memory: Arrays) -> None:
        self._env.recall(memory)
        if "episodes" in memory:  # an earlier release's file has only its samples to offer
            count, _, self._concluded_at = memory["counts"].tolist()
            self._rivals = list(map(Candidate, self._planner.recall(memory, count)))
            for k, first, stop in memory["episodes"].tolist():
                (self._rivals[k].episodes if k < count else self._last_episodes).append(
                    (first, stop)
                )
        if (samples := self._env.samples) is not None:
            self._safety.update(samples.where(slice(int(memory["counts"][1]))))

    def _reserve(self, steps: int) -> int:
        """How many of so many steps are kept for the last trials: whole episodes, if any fit."""
        length = self._trials.length
        episodes = max(round(_SETTINGS.final_trials * steps / length), 1)
        return 0 if steps < max(_SETTINGS.fewest_steps, 3 * length) else episodes * length

    def _length(self) -> int:
        """Episodes last as long as the discount looks ahead, if there is room for enough.

        Starts that differ in many entries are worth as many episodes as a quadratic has terms.
        """
        samples = self._env.samples
        varied = (
            0
            if samples is None
            else np.count_nonzero(np.ptp(samples.states[samples.first], axis=0))
        )
        episodes = max(_SETTINGS.fewest_episodes, int(varied) ** 2 // 2)
        return self.task.horizon or max(min(self._ahead, self.box.limit // episodes), 10)

    def _explore(self, end: int, rng: np.random.Generator) -> None:
        box, rule = self.box, None
        self._conclusion, self._concluded_at, self._last_episodes = None, 0, []
        goal = max(2 * box.steps, min(box.limit // 4, _SETTINGS.random_steps), 10)
        goal = end if goal > 0.8 * end else goal
        if self._env.rows > 1:
            self._update_constraints()
            forecaster = self._planner.fit(self._env.rows, rng)
            candidate = Candidate(rule := self._planner.improve(forecaster, rng))
            self._rivals.append(candidate)
            allowed = _SETTINGS.round_trials * (goal - box.steps) - self._trials.length / 3
            stop = box.steps + allowed
            while box.open and box.steps < stop:
                self._trials.play(candidate)
            played = self._trials.returns(candidate)
            self._record((played.mean(axis=0) if len(played) else forecaster.values(rule)).sum())
            if box.open:
                scout(forecaster, goal, max(self._length(), self._trials.length), rng)
            if forecaster.drowned:  # play near a rule that is only a guess would never correct it
                rule = None
        explore(self._safety, goal, self._length(), rule, rng)

    def _confirm(self, end: int) -> None:
        """Try the final policy up to the step `end`, and any rival that seems better."""
        box, trials, found = self.box, self._trials, self._conclude()
        last, rivals = found.candidate, self._rivals * found.has_rivals
        halfway, plain = (box.steps + end) / 2, None
        while box.open and box.steps < end:
            if last.episodes and found.has_rivals and box.steps + trials.length > halfway:
                halfway = np.inf
                if trials.report(last, found.forecaster).contradicted.any():
                    # A model that is wrong may have misled every candidate.
                    plain = Candidate(self._planner.best_constant(found.forecaster))
                    self._rivals.insert(0, plain)
                    trials.play(plain)
                    rivals = self._rivals
                    continue
            trials.play(trials.next_to_play(rivals, last))

    def _conclude(self) -> Conclusion:
        """The final policy. After a resume it is found again from the same samples."""
        if self._conclusion is None:
            self._concluded_at = rows = self._concluded_at or self._env.rows
            self._update_constraints()
            seconds = self.box.budget.seconds_left  # some must be left for the trials
            with Budget(0.8 * seconds if 0 < seconds < np.inf else None):
                self._conclusion = found = self._planner.conclude(rows)
            found.candidate.episodes = self._last_episodes
            if self._last_episodes and not self._trials.has_played(found.candidate):
                self._last_episodes.clear()
        return self._conclusion

    def _update_constraints(self) -> None:
        if (samples := self._env.samples) is not None:
            self._safety.update(samples)
            self.violations = int(samples.broken.sum())

    def _defect(self, report: Report | None) -> str | None:
        if report is None:
            return "no steps were left to try the policy in the environment"
        if not report.contradicted.any():
            return None
        k = int(report.contradicted.argmax())
        whose = f" for {self.box.players[k]!r}" * (len(self.box.players) > 1)
        return (
            f"real play contradicts the model: it earned {report.values[k]:.4g}{whose}, which is "
            f"{abs(report.surprise[k]):.3g} ± {report.surprise_errors[k]:.2g} "
            f"{'more' if report.surprise[k] > 0 else 'less'} than the model foresaw"
        )
