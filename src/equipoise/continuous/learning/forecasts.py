"""Play in a surrogate, to foresee what rules earn and where they lead."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from equipoise.continuous.game.policies import Affine, AnyRule
from equipoise.continuous.game.spaces import Box
from equipoise.continuous.learning.flattened import Samples
from equipoise.continuous.learning.regression import standard_units
from equipoise.continuous.learning.safety_filter import SafetyFilter
from equipoise.continuous.learning.surrogate import Fit
from equipoise.continuous.learning.tabular import TabularFit
from equipoise.core.arrays import Floats
from equipoise.core.game import horizon


class _Settings(NamedTuple):
    runs: int = 256  # that estimate the value of one rule
    rules: int = 64  # random ones, of which a quarter are constant
    remainder: float = 5e-3  # of the discounted weight, at which runs end
    max_steps: int = 300
    clear: float = 12.0  # standard errors; a term is fitted from about 3, a quarter of this
    far: float = 3.0  # in quartile ranges: a state so far from the well paid ones is a runaway


_SETTINGS = _Settings()


class AffineRules(NamedTuple):
    """Many at once: `offsets` (G, A) and `slopes` (G, A, S), for states (G, runs, S).

    Their actions stay within `usual`.
    """

    offsets: Floats
    slopes: Floats
    usual: Box

    def __call__(self, x: Floats) -> Floats:
        return np.clip(self.offsets[:, None] + x @ self.slopes.mT, self.usual.low, self.usual.high)

    def only(self, k: int | np.integer) -> Callable[[Floats], Floats]:
        return lambda x: np.clip(self.one(k)(x), self.usual.low, self.usual.high)

    def one(self, k: int | np.integer) -> Affine:
        return Affine(self.offsets[k], self.slopes[k])


@dataclass(frozen=True, eq=False)
class Forecaster:
    """All forecasts use the same noise, so that their differences are those of the rules."""

    fitted: Fit | TabularFit
    safety: SafetyFilter
    discount: float
    starts: Floats

    @cached_property
    def usual(self) -> Samples:
        """The samples but for runaways, which are far out where no limit is, and paid badly."""
        samples, env = self.fitted.samples, self.safety.env
        x, welfare = samples.states, samples.rewards.sum(axis=1)
        good = x[welfare >= np.median(welfare)]
        low, middle, high = np.quantile(good, [0.25, 0.5, 0.75], axis=0)
        reach = np.maximum(_SETTINGS.far * (high - low), abs(self.starts - middle).max(axis=0))
        free = np.isinf(env.state_high - env.state_low) & (high > low)
        near = ((abs(x - middle) <= reach) | ~free).all(axis=1)
        return samples.where(near | (welfare >= np.quantile(welfare, 0.9)))

    @cached_property
    def drowned(self) -> bool:
        """Whether noise in some reward could hide an effect as large as much of what was fitted.

        Rare, large losses do that. The fit then drops the actions' effect, and any policy passes.
        """
        x, u, paid, after = self.fitted.samples[:4]
        if isinstance(self.fitted, TabularFit):
            means = self.fitted.outcomes(x, u)[0]
        else:
            means = self.fitted.model.reward(x, u, after)
        noise = (paid - means).std(axis=0) * (np.ptp(paid, axis=0) > 0)
        return bool((_SETTINGS.clear * noise / len(paid) ** 0.5 > means.std(axis=0)).any())

    def paths(
        self, rule: AnyRule | AffineRules, x: Floats, steps: int
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """From (..., runs, S): each step's rewards, next states, and chances that play lasts."""
        rng, alive = np.random.default_rng(0), np.ones(x.shape[:-1])
        for _ in range(steps):
            rewards, x, survival = self.fitted.step(x, self.safety.projected(x, rule(x)), rng)
            yield rewards * alive[..., None], x, (alive := alive * survival)

    def values(self, rule: AnyRule | AffineRules) -> Floats:
        """The discounted sum of each reward from the start: (N,), or (rules, N) for several."""
        rules = len(rule.offsets) if isinstance(rule, AffineRules) else None
        pairs = _SETTINGS.runs // (2 if rules is None else 64)
        x = np.tile(self.starts[np.arange(pairs) * len(self.starts) // pairs], (2, 1))
        x = x if rules is None else np.tile(x, (rules, 1, 1))
        if (steps := self.safety.env.horizon) is not None:
            weights = self.discount ** np.arange(steps)
        else:
            steps = min(horizon(self.discount, _SETTINGS.remainder), _SETTINGS.max_steps)
            weights = self.discount ** np.arange(steps)
            weights[-1] /= 1 - self.discount  # the last reward stands for all later ones
        paid = [rewards.mean(axis=-2) for rewards, _, _ in self.paths(rule, x, steps)]
        return np.asarray(np.tensordot(weights, paid, 1))

    def random_rules(self, rng: np.random.Generator, constant: bool = False) -> AffineRules:
        """From gentle ones to those that switch between the limits of the actions."""
        usual, count = self.safety.action_range, _SETTINGS.rules
        centre, scale = standard_units(self.fitted.samples.states)
        gains = np.geomspace(0.1, 10, count) * (np.arange(count) % 4 > 0) * (not constant)
        slopes = rng.normal(size=(count, usual.size, len(scale)))
        slopes *= rng.random(slopes.shape) < max(0.7 - 0.1 * len(scale), 1 / len(scale)) + 0.2
        slopes *= gains[:, None, None] * usual.width[:, None] / scale / 2
        offsets = usual.at(rng.uniform(-0.1, 1.1, (count, usual.size)))
        return AffineRules(offsets - slopes @ centre, slopes, usual)

    def best_of(self, rules: AffineRules) -> Affine:
        return rules.one(self.values(rules).sum(axis=1).argmax())
