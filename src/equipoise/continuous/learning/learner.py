"""The default continuous learner: fit a model, optimise through it, and explore around that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import jax
import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import Padded, Policy
from equipoise.continuous.learning.actor_critic import ActorCritic, new_agent
from equipoise.continuous.learning.exa import ExaLearner
from equipoise.continuous.learning.exploration import explore
from equipoise.continuous.learning.fitted_potential import potential_model
from equipoise.continuous.learning.flattened import FlatEnvironment
from equipoise.continuous.learning.methods import Exa
from equipoise.continuous.learning.safety_filter import SafetyFilter
from equipoise.continuous.learning.surrogate import Fit, fit_model
from equipoise.core import progress
from equipoise.core.arrays import Arrays, Floats, frozen
from equipoise.core.certificate import Certificate
from equipoise.core.concepts import Concept, Nash, PotentialOptimum
from equipoise.core.errors import InputError
from equipoise.core.verbs import best_candidate, certify
from equipoise.learning.blackbox import BlackBox
from equipoise.learning.learner import Learner, Task, quietly
from equipoise.learning.result import Learned

DEFAULT_TOLERANCE = 1e-3


class _Settings(NamedTuple):
    random_steps: int = 250  # before the first fit
    round_iterations: int = 150  # of the actor-critic, up to 1,000 steps
    final_iterations: int = 500


_SETTINGS = _Settings()


def new_learner(box: BlackBox, task: Task) -> Learner[Policy]:
    if task.reward_range is not None:
        raise InputError("reward_range serves the confidence bound of a finite environment only")
    if isinstance(method := task.method, Exa):
        return ExaLearner(box, task, method)
    if method is None:
        return ContinuousLearner(box, task)
    raise InputError(f"a continuous environment takes the method Exa() or None, not {method!r}")


class ContinuousLearner(Learner[Policy]):
    """Each round doubles the samples, around the policy of highest welfare in the model so far."""

    name = "fit and optimise"

    def __init__(self, box: BlackBox, task: Task) -> None:
        super().__init__(box, task)
        if not isinstance(task.concept, PotentialOptimum | Nash | None):
            raise InputError(
                "a continuous environment has the concepts PotentialOptimum() and Nash(), "
                f"not a {task.concept.title}"
            )
        self._env = FlatEnvironment(box)
        self._safety = safety = SafetyFilter(self._env, task.constraints)
        actions = safety.feasible.box, safety.action_range
        self._agent, self._trained = new_agent(len(self._env.state), *actions, task.seed), False
        self._trainer = ActorCritic(safety.feasible, task.discount)

    def play_round(self, rng: np.random.Generator) -> None:
        box = self.box
        if (fitted := self._fit(rng)) is not None:
            self._values(fitted, self._improve(fitted, _SETTINGS.round_iterations, rng))
        goal = max(2 * box.steps, min(box.limit // 4, _SETTINGS.random_steps), 10)
        goal = box.limit if goal > 0.8 * box.limit else goal
        # Episodes last as long as the discount looks ahead, if that leaves room for several.
        length = int(np.clip(3 / (1 - self.task.discount), 10, max(box.limit // 20, 10)))
        explore(self._safety, goal, length, self._agent.actor if self._trained else None, rng)

    def result(self) -> Learned[Policy] | None:
        task, rng = self.task, np.random.default_rng([self.task.seed, self.box.steps])
        if (fitted := self._fit(rng)) is None:
            return None
        game = judged = cache(partial(fitted.game, self._safety, task.discount))
        control = fitted if len(self.box.players) == 1 else self._potential(fitted, rng)
        concept: Concept = Nash()
        objective = solved = None
        if control is None and not self._hurried:
            progress.report("solving the fitted game for a Nash equilibrium")
            with self.box.budget.abandoned_at_ctrl_c():
                solved = nash_policy(game(), self._safety, task)
        if solved is not None:
            policy = solved[0]
        elif control is None:  # the policy of highest welfare must do
            policy = self._improve(fitted, _SETTINGS.round_iterations, rng)
        else:
            policy = self._improve(control, _SETTINGS.final_iterations, rng)
            concept = task.concept or PotentialOptimum()
            objective = float(control.values(policy, task.discount)[0])
            if control is not fitted:
                judged = cache(partial(control.game, self._safety, task.discount))
        verdict = solved[1] if solved else partial(_verdict, judged, policy, concept, task)
        values = self._values(fitted, policy)
        return self._learned(policy, concept, values, objective, game, verdict)

    def memory(self) -> Arrays:
        weights = {f"agent{k}": leaf for k, leaf in enumerate(jax.tree.leaves(self._agent))}
        counts = np.array([self._trained, self._safety.fitted_to])
        return weights | {"counts": counts} | self._env.memory()

    def recall(self, memory: Arrays) -> None:
        leaves, structure = jax.tree.flatten(self._agent)
        weights = [memory[f"agent{k}"] for k in range(len(leaves))]
        self._agent = jax.tree.unflatten(structure, weights)
        self._trained, fitted_to = bool(memory["counts"][0]), int(memory["counts"][1])
        self._env.recall(memory)
        if (samples := self._env.samples) is not None:
            self._safety.update(samples.where(slice(fitted_to)))

    @property
    def _hurried(self) -> bool:
        return self.box.interrupted or self.box.budget.spent

    def _fit(self, rng: np.random.Generator) -> Fit | None:
        if (samples := self._env.samples) is None or len(samples.states) < 2:
            return None
        self._safety.update(samples)
        self.violations = int(samples.broken.sum())
        return fit_model(self._env, samples, rng)

    def _improve(self, fitted: Fit, iterations: int, rng: np.random.Generator) -> Policy:
        if self._trainer.feasible is not self._safety.feasible:
            self._trainer = ActorCritic(self._safety.feasible, self.task.discount)
        # More samples give a better model, which repays a closer optimum.
        iterations = round(iterations * np.clip(self.box.steps / 1000, 1, 16) ** 0.5)
        if not (self._trained and self.box.budget.spent):
            self._agent = self._trainer.train(self._agent, fitted, iterations, rng, self.box.budget)
        self._trained = True
        return self._safety.policy(jax.tree.map(frozen, self._agent.actor))

    def _values(self, fitted: Fit, policy: Policy) -> Floats:
        """The policy's, which also become a point of the curve."""
        values = fitted.values(policy, self.task.discount)
        self._record(values.sum())
        return values

    def _potential(self, fitted: Fit, rng: np.random.Generator) -> Fit | None:
        """The fit whose one reward is the potential; None if the concept is to be Nash."""
        if isinstance(self.task.concept, Nash) or self._hurried:
            return None
        progress.report("testing the fitted game for a potential")
        if not isinstance(found := potential_model(fitted, self._env, rng), str):
            return fitted._replace(model=found)
        if self.task.concept is not None and not self._hurried:  # a hurried fit may err
            raise InputError(f"the fitted game has no potential: {found}; ask for Nash()")
        return None


def nash_policy(
    game: ContinuousGame, safety: SafetyFilter, task: Task
) -> tuple[Policy, Certificate]:
    """The solver's best policy, and its verdict on the fitted game."""
    size, tolerance = len(safety.env.state), task.tolerance or DEFAULT_TOLERANCE
    with quietly():
        found = best_candidate(game, Nash(), tolerance=tolerance, seed=task.seed)
    rule = found.policy.rule if game.states.size == size else Padded(found.policy.rule)
    return Policy(rule, safety.feasible, size), replace(found.certificate, kind="estimate")


def _verdict(
    build: Callable[[], ContinuousGame], policy: Policy, concept: Concept, task: Task
) -> Certificate:
    game, size = build(), policy.state_size
    played = policy if game.states.size == size else lambda x: policy.act(x[:size])
    with quietly():
        found = certify(game, played, concept, tolerance=task.tolerance or DEFAULT_TOLERANCE)
    return replace(found, kind="estimate")
