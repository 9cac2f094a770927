"""A fitted model as a `ContinuousGame`, for the potential test, the Nash solver and the certifier.

A game's play never ends. A steady chance that the environment's does lowers the discount. One that
depends on the state gives the game one more state entry: the chance that play still goes on, which
multiplies the rewards and starts at 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.game.feasible import FeasibleMap
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import Padded, Policy
from equipoise.continuous.game.spaces import Box, Uniform
from equipoise.continuous.learning.model import Model
from equipoise.continuous.learning.samples import Samples
from equipoise.core.certificate import Certificate
from equipoise.core.concepts import Concept, Nash
from equipoise.core.verbs import best_candidate, certify
from equipoise.learning.learner import Task, quietly

DEFAULT_TOLERANCE = 1e-3
_STILL = 1e-3  # dynamics whose errors are this small beside their steps have no noise


def fitted_game(
    model: Model,
    samples: Samples,
    feasible: FeasibleMap,
    players: Sequence[str],
    sizes: Sequence[int],
    discount: float,
) -> ContinuousGame:
    """Its region is where the samples lie, and its initial state is their first."""
    size = samples.states.shape[1]
    ends = model.ending is not None and bool(model.ending.polynomial[1:].any())

    def rewards(x: Any, u: Any, _: Any) -> Any:
        return model.reward(x[:size], u) * (x[size] if ends else 1)

    def dynamics(x: Any, u: Any, noise: Any) -> Any:
        next_state = model.transition(x[:size], u, noise if noisy else 0)
        return jnp.append(next_state, x[size] * model.survival(next_state)) if ends else next_state

    def constraints(x: Any, u: Any) -> Any:
        # The limits of the states are kept by `dynamics`, so a solver may look beyond them.
        return feasible.margins(jnp.clip(x[:size], model.low, model.high), u)

    steps = (samples.next_state - samples.states).std(axis=0)
    noisy = (model.change.spread(samples.inputs).mean(axis=0) > _STILL * steps + 1e-12).any()
    lowest, highest = samples.states.min(axis=0), samples.states.max(axis=0)
    highest = np.where(highest > lowest, highest, lowest + 1e-6 * (1 + np.abs(lowest)))
    low, high = feasible.box.low, feasible.box.high
    return ContinuousGame(
        rewards=rewards,
        dynamics=dynamics,
        constraints=constraints if len(feasible.scale) else None,
        actions=[Box(low[a:b], high[a:b]) for a, b in pairwise(np.cumsum([0, *sizes]))],
        states=Box(-np.inf, np.inf),
        region=Box(np.append(lowest, [0.5] * ends), np.append(highest, [1.0] * ends)),
        noise=Uniform(np.full(size, -(3**0.5)), 3**0.5) if noisy else None,
        initial=np.append(samples.states[0], [1.0] * ends),
        discount=discount if ends else discount * float(model.survival(samples.states[0])),
        players=list(players),
        name="fitted game",
    )


def nash_policy(
    game: ContinuousGame, feasible: FeasibleMap, size: int, task: Task
) -> tuple[Policy, Certificate]:
    """The solver's best policy for states of `size` entries, and its verdict on the fitted game."""
    with quietly():
        tolerance = task.tolerance or DEFAULT_TOLERANCE
        found = best_candidate(game, Nash(), tolerance=tolerance, seed=task.seed)
    rule = found.policy.rule if game.states.size == size else Padded(found.policy.rule)
    return Policy(rule, feasible, size), replace(found.certificate, kind="estimate")


def verdict(game: ContinuousGame, policy: Policy, concept: Concept, task: Task) -> Certificate:
    size = policy.state_size
    played = policy if game.states.size == size else lambda x: policy.act(x[:size])
    with quietly():
        found = certify(game, played, concept, tolerance=task.tolerance or DEFAULT_TOLERANCE)
    return replace(found, kind="estimate")
