"""Descend the players' total gain from deviating, where iterating best responses does not settle.

That total is the function of Nikaido and Isoda (Pacific Journal of Mathematics, 1955).
In some games a kink in one state's policy sets off ripples that grow from state to state. Descent
accepts a little regret at the source in order to spare much more further on. By the envelope
theorem a best response's value has the gradient of its own play, so each step needs only the
occupancies and the stage gradients of the policy and of each deviation.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from equipoise.continuous.control.newton import Expansion, NewtonStage
from equipoise.continuous.control.policy_iteration import Lookahead
from equipoise.continuous.control.splines import smoothing
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time, report


class _Settings(NamedTuple):
    rounds: int = 2  # each gives a candidate
    steps: int = 36  # in a round
    rate: float = 0.006
    momentum: float = 0.75
    curvature: float = 0.5  # added to the Hessian, so that flat directions take no wild steps


_SETTINGS = _Settings()


def descended(stage: NewtonStage, actions: Floats) -> Iterator[Floats]:
    """The actions after each round of steps."""
    gains = _Gains(stage)
    rate, velocity, least, best = _SETTINGS.rate, 0 * actions, np.inf, actions
    for count in range(_SETTINGS.rounds * _SETTINGS.steps):
        total, model = gains.descent(actions, searching=count % 6 == 0)
        if total < least:
            least, best = total, actions
        if total <= least + max(gains.first, 2 * least):
            step = stage.step(actions, model._replace(gradient=rate * model.gradient))[0]
            moved = stage.allowed(actions + step + _SETTINGS.momentum * velocity, actions)
            velocity, actions = moved - actions, moved
        else:
            rate, velocity, actions = rate / 2, 0 * actions, best
            gains, least = _Gains(stage), np.inf
        if (count + 1) % _SETTINGS.steps == 0 or out_of_time():
            report(f"descent step {count + 1}")
            rate *= 0.7
            yield actions


class _Gains:
    """The players' weighted gains from around the start. Best responses are kept warm."""

    def __init__(self, stage: NewtonStage) -> None:
        self._stage, grid, players = stage, stage.grid, len(stage.payoffs)
        distance = grid.chart(stage.x) - grid.chart(stage.payoffs.game.initial)
        distance[:, len(grid.axes) :] = 100 * (distance[:, len(grid.axes) :] != 0)  # another mode
        near = np.exp(-(distance**2).sum(axis=1) / 8)
        self._starts = near / near.sum() + 0.05 / len(near)
        self._blur = smoothing(grid.side, 0.1, order=2)
        self._values, self._gains = np.zeros((2, players, len(near)))
        self._changes = np.zeros((players, *stage.inner.shape))
        self._no_duals = np.zeros((len(near), len(stage.payoffs.game.feasible.scale)))
        self._rng, self.first = np.random.default_rng(0), 0.0

    def descent(self, actions: Floats, searching: bool) -> tuple[float, Expansion]:
        """The total gain, and a model whose Newton step lowers it."""
        stage, payoffs = self._stage, self._stage.payoffs
        places = (ahead := stage.lookahead(actions)).places
        self._values = stage.evaluate(actions, self._values)
        visits = self._visits(ahead)
        own, spillover = np.zeros((2, *actions.shape))
        hessian = np.zeros((*actions.shape, actions.shape[1]))
        for player, free in enumerate(payoffs.controls):
            weight = payoffs.weights[player]
            spline = stage.grid.spline(self._values[player])
            model = stage.expand(actions, places, player, spline, self._no_duals)
            own += free * weight * visits * model.gradient
            hessian += np.outer(free, free) * weight * model.hessian
            response = self._response(actions, player, searching)
            spillover += ~free * weight * (visits * model.gradient - response)
        total = float(payoffs.weights @ np.abs(self._gains) @ self._starts)
        self.first = self.first or abs(total) + 1e-300
        often = np.abs(self._blurred(visits)) + 0.3 * visits.mean()
        bends, ways = np.linalg.eigh(np.nan_to_num(hessian, posinf=0, neginf=0))
        metric = -(ways * (np.abs(bends) + _SETTINGS.curvature)[:, None]) @ ways.transpose(0, 2, 1)
        gradient = (own + self._blurred(np.nan_to_num(spillover, posinf=0, neginf=0))) / often
        return total, Expansion(gradient, metric, model.margins, model.slopes)

    def _response(self, actions: Floats, player: int, searching: bool) -> Floats:
        """Improve the player's best response; return the gradient of its value in all actions."""
        stage, free = self._stage, self._stage.payoffs.controls[player]
        # Where a response has fallen behind the policy itself, its gradient would mislead.
        stale = self._gains[player] < 0
        self._changes[player, stale], self._gains[player, stale] = 0, 0
        u = stage.allowed(actions + self._changes[player], actions, free)
        values = self._values[player] + self._gains[player]
        for _ in range(1 if self.first else 3):
            spline = stage.grid.spline(values)
            if searching and self.first:
                u = stage.explore(u, player, spline, self._rng)[0]
            else:
                u = stage.climb(u, player, spline, rounds=2)[0]
            values = stage.evaluate(u, values, player)
        self._changes[player], self._gains[player] = u - actions, values - self._values[player]
        places = (ahead := stage.lookahead(u)).places
        model = stage.expand(u, places, player, stage.grid.spline(values), self._no_duals)
        duals = stage.step(u, model, free)[2][..., None]
        hindrance = np.where(duals > 0, duals * model.slopes, 0).sum(axis=1)
        return np.asarray(self._visits(ahead) * (model.gradient - hindrance))

    def _visits(self, ahead: Lookahead) -> Floats:
        """(nodes, 1): the discounted visits of play that moves as in `ahead`."""
        grid, game = self._stage.grid, self._stage.payoffs.game
        back, visits = grid.averaging(ahead.places, game.discount * ahead.weights).T, self._starts
        for _ in range(min(game.duration.steps_until(0.01), 300)):
            visits = self._starts + grid.unspline(back @ visits)
        return visits[:, None]

    def _blurred(self, columns: Floats) -> Floats:
        return np.array([self._stage.grid.along_axes(self._blur, c) for c in columns.T]).T
