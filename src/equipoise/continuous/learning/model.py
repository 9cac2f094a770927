"""The game that the samples suggest."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from equipoise.continuous.game.policies import Policy
from equipoise.continuous.learning.regression import Regression, fit, fit_odds
from equipoise.continuous.learning.samples import Samples
from equipoise.continuous.learning.view import ContinuousView
from equipoise.core.arrays import Floats
from equipoise.core.game import horizon

_BEYOND = 0.05  # of their range, by which rewards may pass those that were seen
_RUNS, _REMAINDER, _MAX_STEPS = 256, 1e-3, 300


class Model(NamedTuple):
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
    violations
        How many steps broke a constraint.
    """

    model: Model
    samples: Samples
    residuals: Floats
    starts: Floats
    violations: int

    def noise(self, rng: np.random.Generator, steps: int, runs: int) -> Floats:
        """(steps, runs, S), in which the second half of the runs offsets the first."""
        half = self.residuals[rng.integers(len(self.residuals), size=(steps, runs // 2))]
        return np.concatenate([half, -half], axis=1)

    def values(self, policy: Policy, discount: float) -> Floats:
        """The discounted sum of each of the model's rewards, from the start."""
        model, rng = self.model, np.random.default_rng(0)
        chosen = np.arange(_RUNS // 2) * len(self.starts) // (_RUNS // 2)
        x, weights, total = np.tile(self.starts[chosen], (2, 1)), np.ones(_RUNS), 0.0
        lowest, highest = self.samples.rewards.min(axis=0), self.samples.rewards.max(axis=0)
        spare = _BEYOND * (highest - lowest)
        for _ in range(min(horizon(discount, _REMAINDER), _MAX_STEPS)):
            u, _ = policy.feasible(x, policy.rule(x))
            # A long run can drift from the samples, to where the model promises anything.
            rewards = model.reward(x, u).clip(lowest - spare, highest + spare)
            total += weights @ rewards
            x = model.transition(x, u, self.noise(rng, 1, _RUNS)[0])
            weights *= discount * model.survival(x)
        # The last reward stands for all later ones.
        return np.asarray(total + (weights / (1 - discount * model.survival(x))) @ rewards) / _RUNS


def fit_model(view: ContinuousView, taken: Samples, rng: np.random.Generator) -> Fit:
    # An environment may do anything on a step that breaks a constraint.
    feasible = ~taken.broken
    samples = taken.where(feasible) if feasible.sum() > 3 * len(view.input_low) else taken
    visited = np.vstack([samples.states, samples.next_state])
    lowest, highest = visited.min(axis=0), visited.max(axis=0)
    reach = 2 * (highest - lowest)
    inputs, changes = samples.inputs, samples.next_state - samples.states
    change = fit(inputs, changes, view.input_low, rng).pruned()
    model = Model(
        fit(inputs, samples.rewards, view.input_low, rng),
        change,
        fit_odds(samples.next_state, samples.ended) if samples.ended.any() else None,
        np.clip(view.state_low, lowest - reach, lowest),
        np.clip(view.state_high, highest, highest + reach),
    )
    residuals = np.clip((changes - change.mean(inputs)) / change.spread(inputs), -4, 4)
    return Fit(model, samples, residuals, taken.states[taken.first], int(taken.broken.sum()))
