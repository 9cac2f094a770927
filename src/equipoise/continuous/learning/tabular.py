"""A surrogate of an environment whose states are `Discrete`, and its policy iteration.

The numbers of such states mean nothing, so each has a regression of its own on the action.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.game.modes import Modes
from equipoise.continuous.game.policies import Table
from equipoise.continuous.game.spaces import Lottery
from equipoise.continuous.learning.flattened import Samples
from equipoise.continuous.learning.regression import Regression, fit, polynomial
from equipoise.continuous.learning.safety_filter import SafetyFilter
from equipoise.core.arrays import Floats, frozen


class _Settings(NamedTuple):
    rounds: int = 24  # of policy iteration
    tries: int = 32  # random actions in each state and round: anywhere, and near the best so far
    nearness: tuple[float, float] = 0.2, 0.002  # of the latter, from the first round to the last


_SETTINGS = _Settings()


class TabularFit(NamedTuple):
    """Each of M `laws` gives the N rewards, and the chances of the M next states and an end."""

    modes: Modes
    laws: tuple[Regression, ...]
    samples: Samples

    @property
    def may_end(self) -> bool:
        return True

    @property
    def limits(self) -> Floats:
        return self.states[[0, -1]]

    @property
    def parameters(self) -> Floats:
        return np.zeros(0)

    @property
    def states(self) -> Floats:
        return self.modes.states(np.zeros((1, 0)))

    def outcomes(self, x: Floats, u: Floats) -> tuple[Floats, Floats]:
        numbers = self.modes.number(x).astype(int)
        found = np.empty((*numbers.shape, self.laws[0].linear.shape[1]))
        for number in np.unique(numbers):
            found[numbers == number] = self.laws[number](u[numbers == number])
        return self._split(found)

    def step(self, x: Floats, u: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """As that of a `Fit`."""
        rewards, chances = self.outcomes(x, u)
        sums = chances.cumsum(axis=-1)
        drawn = (sums < sums[..., -1:] * rng.random((x.shape[-2], 1))).sum(axis=-1)
        return rewards, self.states[drawn], sums[..., -1]

    def scenarios(self) -> None:
        return None

    def lottery(self, x: Any, u: Any, _: None) -> tuple[Any, Lottery]:
        found = jnp.stack([law(u) for law in self.laws])[self.modes.number(x).astype(int)]
        rewards, chances = self._split(found)
        return rewards, Lottery(self.states, chances)

    def optimum(
        self, safety: SafetyFilter, discount: float, rng: np.random.Generator, curious: bool = False
    ) -> Table:
        """The rule of the most welfare or, if `curious`, of the most visits to rare states."""
        x, usual, count = self.states, safety.action_range, len(self.laws)
        visits = np.bincount(self.modes.number(self.samples.states).astype(int), minlength=count)
        every, best = np.repeat(x[:, None], 2 * _SETTINGS.tries, axis=1), np.zeros(count, int)
        u, values, each = np.tile(safety.anchor, (count, 1)), np.zeros(count), np.arange(count)
        for nearness in np.geomspace(*_SETTINGS.nearness, _SETTINGS.rounds):
            shape = count, _SETTINGS.tries, usual.size
            near = u[:, None] + nearness * usual.width * rng.normal(size=shape)
            near[:, 0] = u
            tried = np.hstack([near, usual.at(rng.uniform(-0.1, 1.1, shape).clip(0, 1))])
            tried = safety.projected(every, tried)
            rewards, chances = self.outcomes(every, tried)
            paid = 0 * rewards[..., 0] + 1 / (1 + visits[:, None]) if curious else rewards.sum(-1)
            best = (paid + discount * chances @ values).argmax(axis=1)
            u = tried[each, best]
            values = np.linalg.solve(
                np.eye(count) - discount * chances[each, best], paid[each, best]
            )
        return Table((), frozen(u), self.modes)

    def _split(self, found: Any) -> tuple[Any, Any]:
        xp, players = found.__array_namespace__(), found.shape[-1] - len(self.laws) - 1
        chances = xp.maximum(found[..., players:], 0)
        return found[..., :players], (chances / (chances.sum(axis=-1, keepdims=True) + 1e-12))[
            ..., :-1
        ]


def fit_tabular(modes: Modes, samples: Samples, rng: np.random.Generator) -> TabularFit:
    count, size = int(modes.total), samples.actions.shape[1]
    numbers = modes.number(samples.states).astype(int)
    after = np.where(samples.ended, count, modes.number(samples.next_state)).astype(int)
    outputs = np.hstack([samples.rewards, np.eye(count + 1)[after]])
    # In a state that was never left, play is taken to end, with the least reward that was seen.
    unseen = np.zeros((2 * size + 1, outputs.shape[1]))
    unseen[0, : -count - 1], unseen[0, -1] = samples.rewards.min(axis=0), 1
    laws = tuple(
        fit(samples.actions[own], outputs[own], rng)
        if (own := numbers == number).any()
        else polynomial(np.zeros(size), np.ones(size), unseen)
        for number in range(count)
    )
    return TabularFit(modes, laws, samples)
