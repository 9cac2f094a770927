"""From samples to rules: fit a surrogate, and find its best policy or its equilibrium."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import AnyRule, Policy, Table
from equipoise.continuous.learning.actor_critic import ActorCritic, Agent, new_agent
from equipoise.continuous.learning.fitted_game import fitted_game, nash_policy
from equipoise.continuous.learning.fitted_potential import fitted_potential
from equipoise.continuous.learning.forecasts import Forecaster
from equipoise.continuous.learning.known import Known
from equipoise.continuous.learning.methods import ModelBased
from equipoise.continuous.learning.safety_filter import SafetyFilter
from equipoise.continuous.learning.surrogate import Fit, fit_model
from equipoise.continuous.learning.tabular import TabularFit, fit_tabular
from equipoise.continuous.learning.trials import Candidate
from equipoise.core import progress
from equipoise.core.arrays import Arrays, Floats, frozen
from equipoise.core.certificate import Certificate
from equipoise.core.concepts import Concept, Nash, PotentialOptimum
from equipoise.core.errors import InputError
from equipoise.learning.learner import Task


class _Settings(NamedTuple):
    round_iterations: int = 150  # of the actor-critic, up to 1,000 samples
    final_iterations: int = 500


_SETTINGS = _Settings()


class Conclusion(NamedTuple):
    """The final candidate, with the model that it came from.

    Attributes:
        control: The model whose mean reward is the potential, if the candidate maximises that.
        solved: The solver's policy and its verdict, if the candidate is that.
        game, judged: They build the fitted game, and the one in which the concept is checked.
    """

    candidate: Candidate
    concept: Concept
    forecaster: Forecaster
    control: Forecaster | None
    solved: tuple[Policy, Certificate] | None
    game: Callable[[], ContinuousGame]
    judged: Callable[[], ContinuousGame]

    @property
    def has_rivals(self) -> bool:
        """Whether a policy of more welfare is a better answer. It is not beside an equilibrium."""
        if self.control is not None:
            return self.control is self.forecaster
        return self.solved is None or not self.solved[1].holds


class Planner:
    def __init__(self, safety: SafetyFilter, task: Task, method: ModelBased) -> None:
        self._safety, self._task, env = safety, task, safety.env
        if env.modes is not None and (method.rewards or method.dynamics):
            raise InputError(
                "known rewards and dynamics are for states in a Box, not Discrete ones"
            )
        self._known = Known(method, env)
        self._agent = new_agent(len(env.state), safety.feasible.box, safety.action_range, task.seed)
        self._trained = False
        self._trainer = ActorCritic(safety.feasible, task.discount)

    def fit(self, rows: int, rng: np.random.Generator) -> Forecaster:
        """To so many of the first samples."""
        env = self._safety.env
        assert env.samples is not None
        taken = env.samples.where(slice(rows))
        # An environment may do anything on a step that breaks a constraint.
        feasible = ~taken.broken
        samples = taken.where(feasible) if feasible.sum() > 3 * len(env.input_low) else taken
        fitted: Fit | TabularFit
        if env.modes is None:
            fitted = fit_model(env, samples, self._known, rng)
        else:
            fitted = fit_tabular(env.modes, samples, rng)
        return Forecaster(fitted, self._safety, self._task.discount, taken.states[taken.first])

    def improve(self, forecaster: Forecaster, rng: np.random.Generator) -> AnyRule:
        """A rule of high welfare, from which the next search goes on."""
        self._agent, rule = self._optimum(forecaster, _SETTINGS.round_iterations, rng)
        self._trained = True
        return rule

    def best_constant(self, forecaster: Forecaster) -> AnyRule:
        rule = forecaster.best_of(forecaster.random_rules(np.random.default_rng(0), constant=True))
        if (modes := self._safety.env.modes) is not None:
            return Table((), np.tile(rule.offset, (int(modes.total), 1)), modes)
        return self._agent.playing(rule).actor

    def conclude(self, rows: int) -> Conclusion:
        task, box = self._task, self._safety.env.box
        rng = np.random.default_rng([task.seed, rows])
        forecaster = self.fit(rows, rng)
        game = judged = cache(partial(fitted_game, forecaster, box.players))
        control = forecaster if len(box.players) == 1 else self._potential(forecaster, rng)
        solved = None
        if control is not None:
            rule = self._optimum(control, _SETTINGS.final_iterations, rng)[1]
            if len(box.players) > 1:
                judged = cache(partial(fitted_game, control, ["potential"]))
            concept = task.concept or PotentialOptimum()
            return Conclusion(Candidate(rule), concept, forecaster, control, None, game, judged)
        if not self._hurried:
            progress.report("solving the fitted game for a Nash equilibrium")
            with box.budget.abandoned_at_ctrl_c():
                solved = nash_policy(game(), task)
        if solved is None:  # the policy of highest welfare must do
            rule = self._optimum(forecaster, _SETTINGS.round_iterations, rng)[1]
        else:
            rule = partial(_proposal, solved[0])
        return Conclusion(Candidate(rule), Nash(), forecaster, None, solved, game, judged)

    def memory(self, rules: Sequence[AnyRule]) -> Arrays:
        leaves = jax.tree.leaves((self._agent, list(rules)))
        return {f"weights{k}": leaf for k, leaf in enumerate(leaves)}

    def recall(self, memory: Arrays, count: int) -> list[AnyRule]:
        """Take up the search again, and return the rules that were kept beside it."""
        modes = self._safety.env.modes
        like = self._agent.actor if modes is None else Table((), np.zeros(0), modes)
        template = self._agent, [like] * count
        leaves = [memory[f"weights{k}"] for k in range(len(jax.tree.leaves(template)))]
        self._agent, rules = jax.tree.unflatten(jax.tree.structure(template), leaves)
        self._trained = count > 0
        return list(rules)

    @property
    def _hurried(self) -> bool:
        return self._safety.env.box.interrupted or progress.out_of_time()

    def _optimum(
        self, forecaster: Forecaster, iterations: int, rng: np.random.Generator
    ) -> tuple[Agent, AnyRule]:
        """Gradients only climb the nearest hill, so a random rule that does better gets a turn."""
        if isinstance(fitted := forecaster.fitted, TabularFit):
            return self._agent, fitted.optimum(self._safety, self._task.discount, rng)
        forecaster = replace(forecaster, fitted=fitted.cautious())
        if self._trainer.feasible is not self._safety.feasible:
            self._trainer = ActorCritic(self._safety.feasible, self._task.discount)
        # More samples give a better model, which repays a closer optimum.
        iterations = round(iterations * np.clip(len(fitted.samples.states) / 1000, 1, 4) ** 0.5)
        values: dict[int, tuple[float, Agent]] = {}

        def best_with(agent: Agent) -> Agent:
            values[len(values)] = forecaster.values(agent.actor).sum(), agent
            return max(values.values(), key=lambda own: own[0])[1]

        def trained(agent: Agent) -> Agent:
            if progress.out_of_time():
                return agent
            return best_with(self._trainer.train(agent, forecaster, iterations, rng))

        best = self._agent
        if self._trained and progress.out_of_time():
            return best, jax.tree.map(frozen, best.actor)
        best = trained(best_with(best))
        other = best.framed(forecaster).playing(forecaster.best_of(forecaster.random_rules(rng)))
        if best_with(other) is other:
            best = trained(other)
        return best, jax.tree.map(frozen, best.actor)

    def _potential(self, forecaster: Forecaster, rng: np.random.Generator) -> Forecaster | None:
        """The model whose mean reward is the potential; None if the concept is to be Nash."""
        if isinstance(self._task.concept, Nash) or self._hurried:
            return None
        progress.report("testing the fitted game for a potential")
        found = fitted_potential(forecaster.fitted, self._safety.env, rng)
        if not isinstance(found, str):
            return forecaster if found is forecaster.fitted else replace(forecaster, fitted=found)
        if self._task.concept is not None and not self._hurried:  # a hurried fit may err
            raise InputError(f"the fitted game has no potential: {found}; ask for Nash()")
        return None


def _proposal(policy: Policy, x: Floats) -> Any:
    """A game that may end has a clock, which stands at 0 while play goes on."""
    clock = np.zeros((*x.shape[:-1], policy.state_size - x.shape[-1]))
    return policy.rule(np.concatenate([x, clock], axis=-1))
