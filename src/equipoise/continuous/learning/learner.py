"""The default continuous learner: fit a model, optimise through it, gather more."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import jax
import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import Policy
from equipoise.continuous.learning.fitted_game import fitted_game, nash_policy, verdict
from equipoise.continuous.learning.fitted_potential import potential_model
from equipoise.continuous.learning.gathering import Gatherer
from equipoise.continuous.learning.guard import Guard
from equipoise.continuous.learning.model import Fit, Model, fit_model
from equipoise.continuous.learning.samples import Samples
from equipoise.continuous.learning.trainer import Trainer, new_agent
from equipoise.continuous.learning.view import ContinuousView
from equipoise.core import progress
from equipoise.core.arrays import Arrays, Floats, frozen
from equipoise.core.certificate import Certificate
from equipoise.core.concepts import Concept, Nash, PotentialOptimum
from equipoise.core.errors import InputError
from equipoise.learning.blackbox import BlackBox
from equipoise.learning.learner import Learner, Task
from equipoise.learning.result import Learned, Record

_RANDOM_STEPS = 250
_ROUND_ITERATIONS, _FINAL_ITERATIONS = 150, 500


class ContinuousLearner(Learner):
    """Each round doubles the samples, around the policy of highest welfare in the model so far."""

    name = "fit and optimise"

    def __init__(self, box: BlackBox, task: Task) -> None:
        super().__init__(box, task)
        if not isinstance(task.concept, PotentialOptimum | Nash | None):
            raise InputError(
                "a continuous environment has the concepts PotentialOptimum() and Nash(), "
                f"not a {task.concept.title}"
            )
        self._view = ContinuousView(box)
        self._guard = Guard(self._view, task.constraints)
        self._gatherer = Gatherer(self._view, self._guard)
        actions = self._guard.feasible.box, self._guard.action_range
        self._agent = new_agent(len(self._view.first_state), *actions, task.seed)
        self._trained = False
        self._trainer = Trainer(self._guard.feasible, task.discount)

    def play_round(self, rng: np.random.Generator) -> None:
        box = self.box
        if (fitted := self._fit(rng)) is not None:
            self._record(fitted, self._improve(fitted, _ROUND_ITERATIONS, rng))
        goal = max(2 * box.steps, min(box.limit // 4, _RANDOM_STEPS), 10)
        goal = box.limit if goal > 0.8 * box.limit else goal
        # Episodes last as long as the discount looks ahead, if that leaves room for several.
        length = int(np.clip(3 / (1 - self.task.discount), 10, max(box.limit // 20, 10)))
        self._gatherer.gather(goal, length, self._agent.actor if self._trained else None, rng)

    def result(self) -> Learned | None:
        task, rng = self.task, np.random.default_rng([self.task.seed, self.box.steps])
        if (fitted := self._fit(rng)) is None:
            return None
        view, feasible = self._view, self._guard.feasible
        game = cache(partial(self._game, fitted, fitted.model))
        shared = fitted.model if len(view.sizes) == 1 else self._potential(fitted, rng)
        certificate: Certificate | Callable[[], Certificate]
        concept: Concept = Nash()
        objective = solved = None
        if shared is None and not self._hurried:
            progress.report("solving the fitted game for a Nash equilibrium")
            with self.box.budget.abandoned_at_ctrl_c():
                solved = nash_policy(game(), feasible, len(view.first_state), task)
        if solved is not None:
            policy, certificate = solved
        elif shared is None:  # the policy of highest welfare must do
            policy = self._improve(fitted, _ROUND_ITERATIONS, rng)
            certificate = partial(_verdict, game, policy, concept, task)
        else:
            concept, control = task.concept or PotentialOptimum(), fitted._replace(model=shared)
            policy = self._improve(control, _FINAL_ITERATIONS, rng)
            objective = float(control.values(policy, task.discount)[0])
            judge = game if shared is fitted.model else partial(self._game, fitted, shared)
            certificate = partial(_verdict, judge, policy, concept, task)
        values = self._record(fitted, policy)
        return Learned(
            policy=policy,
            concept=concept,
            method=self.name,
            values=frozen(values),
            objective=objective,
            history=tuple(self.history),
            steps=self.box.steps,
            violations=self.history[-1].violations,
            _model=game,
            _verdict=certificate,
        )

    def memory(self) -> Arrays:
        samples = self._gatherer.samples
        weights = {f"agent{k}": leaf for k, leaf in enumerate(jax.tree.leaves(self._agent))}
        counts = np.array([self._trained, self._guard.fitted_to])
        return weights | {"counts": counts} | ({} if samples is None else samples._asdict())

    def recall(self, memory: Arrays) -> None:
        leaves, structure = jax.tree.flatten(self._agent)
        self._agent = jax.tree.unflatten(
            structure, [memory[f"agent{k}"] for k in range(len(leaves))]
        )
        self._trained, fitted_to = bool(memory["counts"][0]), int(memory["counts"][1])
        if "states" in memory:
            self._gatherer.samples = samples = Samples(*(memory[name] for name in Samples._fields))
            self._view.limit_count = samples.limits.shape[1]
            self._guard.update(samples.where(slice(fitted_to)))

    @property
    def _hurried(self) -> bool:
        return self.box.interrupted or self.box.budget.spent

    def _fit(self, rng: np.random.Generator) -> Fit | None:
        samples = self._gatherer.samples
        if samples is None or len(samples.states) < 2:
            return None
        self._guard.update(samples)
        return fit_model(self._view, samples, rng)

    def _improve(self, fitted: Fit, iterations: int, rng: np.random.Generator) -> Policy:
        if self._trainer.feasible is not self._guard.feasible:
            self._trainer = Trainer(self._guard.feasible, self.task.discount)
        # More samples give a better model, which repays a closer optimum.
        iterations = round(iterations * np.clip(self.box.steps / 1000, 1, 16) ** 0.5)
        if not (self._trained and self.box.budget.spent):
            self._agent = self._trainer.train(self._agent, fitted, iterations, rng, self.box.budget)
        self._trained = True
        return self._guard.policy(jax.tree.map(frozen, self._agent.actor))

    def _record(self, fitted: Fit, policy: Policy) -> Floats:
        values = fitted.values(policy, self.task.discount)
        self.record(Record(self.box.steps, float(values.sum()), None, fitted.violations))
        return values

    def _game(self, fitted: Fit, model: Model) -> ContinuousGame:
        players, sizes = self.box.players, self._view.sizes
        if model is not fitted.model:
            players, sizes = ["potential"], [sum(sizes)]
        feasible, discount = self._guard.feasible, self.task.discount
        return fitted_game(model, fitted.samples, feasible, players, sizes, discount)

    def _potential(self, fitted: Fit, rng: np.random.Generator) -> Model | None:
        """The model whose one reward is the potential; None if the concept is to be Nash."""
        if isinstance(self.task.concept, Nash) or self._hurried:
            return None
        progress.report("testing the fitted game for a potential")
        found = potential_model(fitted, self._view, rng)
        if isinstance(found, Model):
            return found
        if self.task.concept is not None and not self._hurried:  # a hurried fit may err
            raise InputError(f"the fitted game has no potential: {found}; ask for Nash()")
        return None


def _verdict(
    game: Callable[[], ContinuousGame], policy: Policy, concept: Concept, task: Task
) -> Certificate:
    return verdict(game(), policy, concept, task)
