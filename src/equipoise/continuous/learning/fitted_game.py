"""The game that a surrogate makes, its equilibrium, and the verdict on a policy in it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, replace
from itertools import pairwise
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import Policy
from equipoise.continuous.game.spaces import Box, Categorical, Lottery
from equipoise.continuous.learning.forecasts import Forecaster
from equipoise.core.certificate import Certificate
from equipoise.core.concepts import Concept, Nash
from equipoise.core.verbs import best_candidate, certify
from equipoise.learning.learner import Task, quietly

DEFAULT_TOLERANCE = 1e-3


def fitted_game(forecaster: Forecaster, players: list[str]) -> ContinuousGame:
    """Its region is where the usual samples lie, and its initial state is their first.

    One player, where the environment has several agents, acts for all of them.
    """
    fitted, safety, env = forecaster.fitted, forecaster.safety, forecaster.safety.env
    size, scenarios, feasible = env.observed_size, fitted.scenarios(), safety.feasible
    seen = np.vstack([fitted.samples.states[0], forecaster.usual.states])[:, :size]
    lowest, highest = seen.min(axis=0), seen.max(axis=0)
    highest = np.where(highest > lowest, highest, lowest + 1e-6 * (1 + np.abs(lowest)))
    states, region = Box(-np.inf, np.inf), Box(lowest, highest)
    if env.modes is not None:
        states = region = Box(env.state_low[:size], env.state_high[:size], integer=True)

    def timed(x: Any, t: Any) -> Any:
        return x if env.horizon is None else jnp.append(x, t)

    def step(x: Any, u: Any, noise: Any, t: Any) -> tuple[Any, Lottery]:
        draw = None if scenarios is None else noise.reshape(scenarios.shape[1:])
        return fitted.lottery(timed(x, t), u, draw)

    def rewards(x: Any, u: Any, noise: Any, t: Any = 0) -> Any:
        paid = step(x, u, noise, t)[0]
        return paid if len(paid) == len(players) else paid.mean()

    def dynamics(x: Any, u: Any, noise: Any, t: Any = 0) -> Any:
        after, chances = step(x, u, noise, t)[1]
        return Lottery(after[:, :size], chances) if fitted.may_end else after[0, :size]

    def constraints(x: Any, u: Any, t: Any = 0) -> Any:
        # The limits of the states are kept by `dynamics`, so a solver may look beyond them.
        return feasible.margins(jnp.clip(timed(x, t), *fitted.limits), u)

    def untimed(function: Callable[..., Any]) -> Callable[..., Any]:
        return function if env.horizon else lambda *point: function(*point)

    cuts = np.cumsum([0, *env.sizes]) if len(players) > 1 else [0, sum(env.sizes)]
    return ContinuousGame(
        rewards=untimed(rewards),
        dynamics=untimed(dynamics),
        constraints=untimed(constraints) if len(feasible.scale) else None,
        actions=[Box(env.action_low[a:b], env.action_high[a:b]) for a, b in pairwise(cuts)],
        states=states,
        region=region,
        noise=None if scenarios is None else Categorical(scenarios.reshape(len(scenarios), -1)),
        initial=seen[0],
        discount=forecaster.discount,
        horizon=env.horizon,
        players=players,
        name="fitted game",
    )


def nash_policy(game: ContinuousGame, task: Task) -> tuple[Policy, Certificate]:
    """The solver's best policy, and its verdict on the fitted game."""
    tolerance = task.tolerance or DEFAULT_TOLERANCE
    with quietly():
        found = best_candidate(game, Nash(), tolerance=tolerance, seed=task.seed)
    return found.policy, found.certificate


class _Extended(Policy):
    """Acts beyond the states' limits as on them. A search looks there, though no play goes."""

    def _within_limits(self, x: Any, xp: ModuleType) -> Any:
        return x if self.limits is None else xp.clip(x, self.limits.low, self.limits.high)


def verdict(
    build: Callable[[], ContinuousGame],
    policy: Policy,
    concept: Concept,
    task: Task,
    defect: str | None,
    found: Certificate | None = None,
) -> Certificate:
    """That on the fitted game, unless it is `found` already. A `defect` overrules it."""
    if found is None:
        judged = _Extended(*(getattr(policy, own.name) for own in fields(policy)))
        with quietly():
            found = certify(build(), judged, concept, tolerance=task.tolerance or DEFAULT_TOLERANCE)
    holds = found.holds and defect is None
    return replace(found, kind="estimate", holds=holds, defect=defect or found.defect)
