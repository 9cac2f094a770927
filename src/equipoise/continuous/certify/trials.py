"""Deviations of a single step, tried without any derivative.

A gradient is blind on a limit where a root or a logarithm is singular, and on a plateau. These
trials see there, and what one of them gains is a floor under the best deviation's gain.
"""

from __future__ import annotations

import numpy as np

from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.play import returns
from equipoise.continuous.game import probes
from equipoise.continuous.game.policies import AnyPolicy
from equipoise.core.arrays import Floats


class Trials:
    """Other first actions from the states `starts`, after which `policy` plays on."""

    def __init__(self, payoffs: Payoffs, policy: AnyPolicy, starts: Floats) -> None:
        game, rng = payoffs.game, np.random.default_rng(11)
        self._payoffs, self._policy, self._starts = payoffs, policy, starts
        self._noise = game.distribution.draw(rng, len(starts))
        self._actions = policy.actions(starts)
        self._held = self._worth(self._actions)
        # Runs from one state try the same action, so that their gains can be averaged.
        places, place = np.unique(starts, axis=0, return_inverse=True)
        inner = probes.inner_actions(game, places)[0]
        anywhere = game.action_range.at(rng.random(inner.shape))
        self._aims = [(inner[place], 0.02), (inner[place], 0.5), (anywhere[place], 0.9)]
        if game.structure.rough:  # a fixed cost is saved only at exactly nothing
            self._aims += (game.action_box.least, 1.0), (game.action_range.high, 1.0)

    def gains(self, player: int) -> list[Floats]:
        """For each trial, what this player gains in each run."""
        feasible, free = self._payoffs.game.feasible, self._payoffs.controls[player]
        found = []
        for aim, share in self._aims:
            outer = feasible(self._starts, np.where(free, aim, self._actions), free)[0]
            u, kept = feasible(self._starts, self._actions + share * (outer - self._actions), free)
            found.append(self.gains_of(np.where(kept[:, None], u, self._actions))[:, player])
        return found

    @np.errstate(invalid="ignore")
    def gains_of(self, first: Floats) -> Floats:
        """(B, P): what these first actions gain in each run."""
        return self._worth(first) - self._held

    def _worth(self, first: Floats) -> Floats:
        payoffs, game = self._payoffs, self._payoffs.game
        after = game.step(self._starts, first, self._noise)[1].clip(
            game.states.low, game.states.high
        )
        later = returns(game, self._policy, after, 12, payoffs.of, remainder=1e-4)
        return payoffs.at(self._starts, first, self._noise) + game.discount * later
