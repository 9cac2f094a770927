"""What is maximised: the players' rewards, or the potential as a single player's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.control.play import Step, play
from equipoise.continuous.game import probes
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import AnyPolicy
from equipoise.continuous.game.viability import viable
from equipoise.continuous.potential import potential
from equipoise.core.arrays import Floats
from equipoise.core.concepts import Concept, Nash, PotentialOptimum
from equipoise.core.errors import InputError
from equipoise.core.progress import out_of_time

_PENALTY = 3000  # a loss this many times the range of the best tenth of payoffs is a penalty


@dataclass(frozen=True, eq=False)
class Payoffs:
    """`function(x, u, noise)` gives P payoffs, and `controls` (P, A) marks the actions of each.

    `shares` (P, N) says how much each player's reward counts in each payoff.
    """

    game: ContinuousGame
    function: Callable[..., Any]
    controls: np.ndarray
    shares: Floats

    def __len__(self) -> int:
        return len(self.controls)

    @property
    def _are_rewards(self) -> bool:
        return self.function is self.game.stage_rewards

    def at(self, x: Floats, u: Floats, noise: Floats) -> Floats:
        """(B, P) for NumPy batches."""
        given = x, u, noise
        return np.asarray(self.game.step(*given)[0] if self._are_rewards else self._kernel(*given))

    def of(self, step: Step) -> Floats:
        return step.rewards if self._are_rewards else self.at(step.states, step.actions, step.noise)

    @cached_property
    def measure(self) -> Callable[..., Any]:
        """The players' rewards, followed by the payoffs if those are others."""
        if self._are_rewards:
            return self.function
        return lambda *at: jnp.concatenate([self.game.stage_rewards(*at), self.function(*at)])

    @np.errstate(over="ignore", invalid="ignore")  # play may run away
    def returns(self, policy: AnyPolicy, x: Floats, seed: int, remainder: float = 1e-4) -> Floats:
        """(B, P): discounted sums from each state, each the mean of two antithetic runs.

        The last step stands for all later ones.
        """
        game, steps = self.game, self.game.duration.steps_until(remainder)
        total = np.zeros((2 * len(x), len(self)))
        runs = play(game, policy, np.repeat(x, 2, axis=0), steps, seed, antithetic=True)
        for count, step in enumerate(runs):
            rests = not game.distribution.random and (step.next_state == step.states).all()
            last = count == steps - 1 or rests or out_of_time()
            total += game.discount**count * game.duration.left(count) ** last * self.of(step)
            if last:
                break
        return np.asarray(total.reshape(len(x), 2, -1).mean(axis=1))

    def q_values(self, policy: AnyPolicy, x: Floats, first: Floats, noise: Floats) -> Floats:
        """(B, P): the returns where `policy` plays on after the actions `first` meet `noise`."""
        game = self.game
        after = game.step(x, first, noise)[1].clip(game.states.low, game.states.high)
        return self.at(x, first, noise) + game.discount * self.returns(policy, after, 12)

    @cached_property
    def scales(self) -> Floats:
        """(P,): how much each payoff varies over feasible points, huge penalties left out."""
        return np.array([_variation(values) for values in self._samples])

    @cached_property
    def rough(self) -> bool:
        """Whether splines would ring: at a kink or a step, or at a penalty however smooth."""
        falls = np.array([np.ptp(values) if len(values) else 0 for values in self._samples])
        return self.game.structure.rough or bool((falls > _PENALTY * self.scales).any())

    @cached_property
    def _samples(self) -> list[Floats]:
        x, u = probes.feasible_points(self.game, 128)
        values = self.at(x, u, self.game.distribution.draw(np.random.default_rng(0), len(x)))
        return [column[np.isfinite(column)] for column in values.T]

    @property
    def weights(self) -> Floats:
        """(P,): factors that make the payoffs comparable, equal for payoffs of like size."""
        powers = np.round(np.log2(self.scales[0] / self.scales) / 2)
        return np.asarray(4.0**powers / self.scales[0])

    @cached_property
    def team(self) -> Payoffs:
        """One player who takes all actions, for the weighted sum of these payoffs."""
        weights, everything = self.weights[None], np.ones_like(self.controls[:1])

        def total(*point: Any) -> Any:
            return weights @ self.function(*point)

        return Payoffs(self.game, total, everything, weights @ self.shares)

    @cached_property
    def _kernel(self) -> Callable[..., Any]:
        return rowwise(self.function)


def _variation(values: Floats) -> float:
    levels = np.unique(values)[::-1]
    if len(levels) < 2:
        return 1.0
    unit = levels[0] - levels[max(1, len(levels) // 10)]
    low, high = np.quantile(values[values >= levels[0] - _PENALTY * unit], [0.1, 0.9])
    return float(high - low if high > low else unit)


def payoffs_for(game: ContinuousGame, concept: Concept) -> Payoffs:
    """Those of the inner game, kept clear of dead ends."""
    given, game = game, viable(game)

    def build() -> Payoffs:
        if isinstance(concept, Nash):
            own = np.eye(len(game.players))
            return Payoffs(game, game.stage_rewards, own[:, game.owners] > 0, own)
        found, everything = potential(given), np.ones((1, game.action_box.size), bool)
        integrand = found.integrand
        return Payoffs(game, lambda *at: integrand(*at)[None], everything, found.weights[None])

    if not isinstance(concept, Nash | PotentialOptimum):
        raise InputError(
            f"a continuous game takes Nash() or PotentialOptimum(), not {type(concept).__name__}()"
        )
    payoffs: Payoffs = game.derived(concept, build)
    return payoffs
