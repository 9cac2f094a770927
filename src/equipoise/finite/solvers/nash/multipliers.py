"""The barrier homotopy with the multipliers of constraints.

Take an equilibrium of the game in which each player pays the constraints' costs, times multipliers.
If play meets the constraints, and each with a multiplier exactly, it is a constrained equilibrium.
The barrier homotopy finds one when it also carries, for each constraint,

    multiplier * room under the level = barrier * weight.

From a prior with room, the path keeps room. Only where no player can lower a cost that is exactly
at its level could a multiplier grow without end, and a generic path meets no such point.
"""

from __future__ import annotations

import math

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite import evaluation
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.solvers.layout import Layout, joint_policy
from equipoise.finite.solvers.nash.homotopy import Barrier, Move
from equipoise.finite.solvers.nash.stage import advantages, paying

_LEAST_ROOM = 0.01  # of a cost's range: the path begins with the levels raised to give it
_FADING = 0.1  # the barrier at which half of that raise is left


class Multipliers(Barrier):
    """A place holds the logarithms of the multipliers too, before that of the barrier."""

    def __init__(
        self,
        game: FiniteGame,
        layout: Layout,
        prior: Floats,
        costs: Floats,
        levels: Floats,
        room: Floats,
        rates: Floats,
    ) -> None:
        super().__init__(game, layout, prior)
        self._costs, self._levels, self._rates = costs, levels, rates
        self._raise = (_LEAST_ROOM - room).clip(0)
        self._origin = super().origin()[0]
        self._weights = (room + self._raise) / math.exp(self._origin[-1])
        self._paid = [paying(layout, np.tile(own[:, None], len(rates))) for own in costs.T]
        self._slot_rates = layout.by_slot(np.tile(rates, len(game.states)))

    def origin(self) -> tuple[Floats, Floats]:
        place = np.insert(self._origin, -1, np.zeros(len(self._levels)))
        return self.polished(place, self.layout.zero_values())

    def move(self, place: Floats, values: Floats) -> Move:
        """The step at fixed multipliers, and then theirs from the Schur complement."""
        layout, system, slots = self.layout, self.system, len(self.prior)
        multipliers, barrier = np.exp(place[slots:-1]), np.exp(place[-1])
        fees = np.outer(self._costs @ multipliers, self._rates)
        system.layout = paying(layout, layout.rewards - fees)
        step, change, direction, drift = super().move(place, values)
        strategies, nothing = np.exp(place[:slots]), np.zeros_like(values)
        pushes = (advantages(paid, strategies, nothing) * self._slot_rates for paid in self._paid)
        each = [
            system.solve(-own * push, nothing)
            for own, push in zip(multipliers, pushes, strict=True)
        ]
        steps, changes = map(np.array, zip(*each, strict=True))
        means, slopes = self._means(self.strategies(place))
        room, left = barrier * self._weights / multipliers, barrier / (barrier + _FADING)
        complement = np.diag(room) - slopes @ steps.T
        errors = means + room - self._levels - left * self._raise
        rights = errors + slopes @ step, room - left * (1 - left) * self._raise + slopes @ direction
        if not (np.isfinite(complement).all() and (sign := np.linalg.slogdet(complement).sign)):
            return Move(place[:-1] * np.nan, change, place[:-1] * np.nan, drift)
        own_step, own_direction = np.linalg.solve(complement, np.transpose(rights)).T
        self.orientation *= int(sign)
        return Move(
            np.append(step + own_step @ steps, own_step),
            change + np.tensordot(own_step, changes, 1),
            np.append(direction + own_direction @ steps, own_direction),
            drift + np.tensordot(own_direction, changes, 1),
        )

    def _means(self, strategies: Floats) -> tuple[Floats, Floats]:
        """Each cost's mean, and (K, slots): its derivatives by the logarithms of the chances."""
        game, layout, discount = self.game, self.layout, float(self.layout.discounts[0])
        if not np.isfinite(strategies).all():
            return self._levels * np.nan, np.outer(self._levels, strategies)
        weights = evaluation.weighing(game, joint_policy(layout, strategies))
        chain, stage = weights @ game.transitions, weights @ self._costs
        to_go = evaluation.discounted_sum(chain, discount, stage)
        shares = game.rate(discount) * evaluation.discounted_sum(chain.T, discount, game.initial)
        weighted = strategies * np.repeat(shares, np.diff(layout.slots))
        slopes = [
            weighted * advantages(paid, strategies, np.tile(own, (len(self._rates), 1)))
            for paid, own in zip(self._paid, to_go.T, strict=True)
        ]
        return shares @ stage, np.array(slopes)
