"""A surrogate of the environment: fitted rewards and dynamics, and the game that they make.

A game's play never ends. A steady chance that the environment's does lowers the discount. One that
depends on the state gives the game one more state entry: the chance that play still goes on, which
multiplies the rewards and starts at 1.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import Policy
from equipoise.continuous.game.spaces import Box, Uniform
from equipoise.continuous.learning.flattened import FlatEnvironment, Samples
from equipoise.continuous.learning.regression import Regression, fit, fit_odds
from equipoise.continuous.learning.safety_filter import SafetyFilter
from equipoise.core.arrays import Floats
from equipoise.core.game import horizon


class _Settings(NamedTuple):
    beyond: float = 0.05  # of their range, by which rewards may pass those that were seen
    runs: int = 256  # that estimate a value
    remainder: float = 1e-3  # of the discounted weight, at which they end
    max_steps: int = 300
    still: float = 1e-3  # dynamics whose errors are this small beside their steps have no noise


_SETTINGS = _Settings()


class Surrogate(NamedTuple):
    """Fitted rewards and dynamics. The methods take NumPy or JAX arrays, with any leading axes.

    Attributes
    ----------
    change, ending
        The step from the state to the next, and the log-odds that play ends on arriving there.
    low, high
        The states are kept within these: the space, and a few spans around the samples.
    """

    rewards: Regression
    change: Regression
    ending: Regression | None
    low: Floats
    high: Floats

    def reward(self, x: Any, u: Any) -> Any:
        return self.rewards.mean(x.__array_namespace__().concat([x, u], axis=-1))

    def transition(self, x: Any, u: Any, noise: Any) -> Any:
        """`noise` has the shape of a state, and unit variance."""
        xp = x.__array_namespace__()
        inputs = xp.concat([x, u], axis=-1)
        mean = xp.clip(x + self.change.mean(inputs), self.low, self.high)
        # Noise that was cut off on one side only would, say, charge a flat battery.
        room = xp.minimum(mean - self.low, self.high - mean)
        return mean + xp.clip(self.change.spread(inputs) * noise, -room, room)

    def survival(self, x: Any) -> Any:
        """The chance that play goes on after arriving in `x`."""
        if self.ending is None:
            return 1.0
        return (1 - x.__array_namespace__().tanh(self.ending.mean(x)[..., 0] / 2)) / 2


class Fit(NamedTuple):
    """A model, and what it rests on.

    Attributes
    ----------
    residuals
        The dynamics' errors in units of their spread, which keep the noise's shape and ties.
    starts
        The first states of the episodes.
    """

    model: Surrogate
    samples: Samples
    residuals: Floats
    starts: Floats

    def noise(self, rng: np.random.Generator, steps: int, runs: int) -> Floats:
        """(steps, runs, S), in which the second half of the runs offsets the first."""
        half = self.residuals[rng.integers(len(self.residuals), size=(steps, runs // 2))]
        return np.concatenate([half, -half], axis=1)

    def values(self, policy: Policy, discount: float) -> Floats:
        """The discounted sum of each of the model's rewards, from the start."""
        model, rng, runs = self.model, np.random.default_rng(0), _SETTINGS.runs
        chosen = np.arange(runs // 2) * len(self.starts) // (runs // 2)
        x, weights, total = np.tile(self.starts[chosen], (2, 1)), np.ones(runs), 0.0
        lowest, highest = self.samples.rewards.min(axis=0), self.samples.rewards.max(axis=0)
        spare = _SETTINGS.beyond * (highest - lowest)
        for _ in range(min(horizon(discount, _SETTINGS.remainder), _SETTINGS.max_steps)):
            u, _ = policy.feasible(x, policy.rule(x))
            # A long run can drift from the samples, to where the model promises anything.
            rewards = model.reward(x, u).clip(lowest - spare, highest + spare)
            total += weights @ rewards
            x = model.transition(x, u, self.noise(rng, 1, runs)[0])
            weights *= discount * model.survival(x)
        # The last reward stands for all later ones.
        return np.asarray(total + (weights / (1 - discount * model.survival(x))) @ rewards) / runs

    def game(self, safety: SafetyFilter, discount: float) -> ContinuousGame:
        """Its region is where the samples lie, and its initial state is their first."""
        model, samples, env, feasible = self.model, self.samples, safety.env, safety.feasible
        size, players, sizes = samples.states.shape[1], env.box.players, env.sizes
        if model.rewards.polynomial.shape[1] < len(players):
            players, sizes = ["potential"], [sum(sizes)]
        ends = model.ending is not None and bool(model.ending.polynomial[1:].any())

        def rewards(x: Any, u: Any, _: Any) -> Any:
            return model.reward(x[:size], u) * (x[size] if ends else 1)

        def dynamics(x: Any, u: Any, noise: Any) -> Any:
            after = model.transition(x[:size], u, noise if noisy else 0)
            return jnp.append(after, x[size] * model.survival(after)) if ends else after

        def constraints(x: Any, u: Any) -> Any:
            # The limits of the states are kept by `dynamics`, so a solver may look beyond them.
            return feasible.margins(jnp.clip(x[:size], model.low, model.high), u)

        steps = (samples.next_state - samples.states).std(axis=0)
        errors = model.change.spread(samples.inputs).mean(axis=0)
        noisy = (errors > _SETTINGS.still * steps + 1e-12).any()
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
            players=players,
            name="fitted game",
        )


def fit_model(env: FlatEnvironment, taken: Samples, rng: np.random.Generator) -> Fit:
    # An environment may do anything on a step that breaks a constraint.
    feasible = ~taken.broken
    samples = taken.where(feasible) if feasible.sum() > 3 * len(env.input_low) else taken
    visited = np.vstack([samples.states, samples.next_state])
    lowest, highest = visited.min(axis=0), visited.max(axis=0)
    reach = 2 * (highest - lowest)
    inputs, changes = samples.inputs, samples.next_state - samples.states
    change = fit(inputs, changes, env.input_low, rng).pruned()
    model = Surrogate(
        fit(inputs, samples.rewards, env.input_low, rng),
        change,
        fit_odds(samples.next_state, samples.ended) if samples.ended.any() else None,
        np.clip(env.state_low, lowest - reach, lowest),
        np.clip(env.state_high, highest, highest + reach),
    )
    residuals = np.clip((changes - change.mean(inputs)) / change.spread(inputs), -4, 4)
    return Fit(model, samples, residuals, taken.states[taken.first])
