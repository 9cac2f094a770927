"""What is maximised: the players' rewards, or the potential as a single player's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from equipoise.arrays import Floats
from equipoise.compiled import rowwise
from equipoise.concepts import Concept, Nash, PotentialOptimum
from equipoise.control.play import Step
from equipoise.errors import InputError
from equipoise.games.continuous import probes
from equipoise.games.continuous.game import ContinuousGame
from equipoise.potentials import potential


@dataclass(frozen=True, eq=False)
class Payoffs:
    """`function(x, u, noise)` gives P payoffs, and `controls` (P, A) marks the actions of each."""

    game: ContinuousGame
    function: Callable[..., Any]
    controls: np.ndarray

    def __len__(self) -> int:
        return len(self.controls)

    @property
    def everyone(self) -> np.ndarray:
        """A mask of all the actions."""
        return np.ones(self.game.action_box.size, bool)

    def at(self, x: Floats, u: Floats, noise: Floats) -> Floats:
        """(B, P) for NumPy batches."""
        if self.function is self.game.reward:
            return np.asarray(self.game.step(x, u, noise)[0])
        return np.asarray(self._kernel(x, u, noise))

    def of(self, step: Step) -> Floats:
        if self.function is self.game.reward:
            return step.rewards
        return self.at(step.states, step.actions, step.noise)

    @cached_property
    def scales(self) -> Floats:
        """(P,): how much each payoff varies over feasible points, whatever the policy."""
        x, u = probes.feasible_points(self.game, 128)
        values = self.at(x, u, self.game.chance.draw(np.random.default_rng(0), len(x)))
        low, high = np.nanquantile(
            np.where(np.isfinite(values), values, np.nan), [0.1, 0.9], axis=0
        )
        return np.where(high > low, high - low, 1.0)

    @property
    def weights(self) -> Floats:
        """(P,): factors that make the payoffs comparable, equal for payoffs of like size."""
        return np.asarray(
            4.0 ** np.round(np.log2(self.scales[0] / self.scales) / 2) / self.scales[0]
        )

    @cached_property
    def _kernel(self) -> Callable[..., Any]:
        return rowwise(self.function)


def payoffs_for(game: ContinuousGame, concept: Concept) -> Payoffs:
    def build() -> Payoffs:
        if isinstance(concept, Nash):
            return Payoffs(game, game.reward, game.owners == np.arange(len(game.players))[:, None])
        integrand = potential(game).integrand
        everything = np.ones((1, game.action_box.size), bool)
        return Payoffs(game, lambda *point: integrand(*point)[None], everything)

    if not isinstance(concept, Nash | PotentialOptimum):
        raise InputError(
            f"a continuous game takes Nash() or PotentialOptimum(), not {type(concept).__name__}()"
        )
    payoffs: Payoffs = game.derived(concept, build)
    return payoffs
