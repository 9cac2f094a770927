"""The problem of one step: the payoff now, plus a spline's value of where the action leads."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.control.grids import Chart, StateGrid
from equipoise.continuous.control.newton import newton_steps
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.game.noise import Rule
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time


class Outcome(NamedTuple):
    """The expected payoffs (B, P), and the next states in chart coordinates (B, K, S).

    `weights` are their chances: (K,), or (B, K) where those depend on the state and actions.
    """

    payoffs: Floats
    places: Floats
    weights: Floats


class Model(NamedTuple):
    """A stage value's gradient and Hessian, and the margins with their slopes; all per span."""

    gradient: Floats
    hessian: Floats
    margins: Floats
    slopes: Floats


class _Kernels:
    """Neither depends on the grid or on the player, so each is compiled once for a game."""

    def __init__(self, payoffs: Payoffs) -> None:
        game, span = payoffs.game, payoffs.game.feasible.span

        def outcome(rule: Rule, chart: Chart, x: Any, u: Any) -> tuple[Any, Any]:
            over_noise = (None, None, 0)
            return (
                rule.weights @ jax.vmap(payoffs.function, over_noise)(x, u, rule.nodes),
                chart(jax.vmap(game.transition, over_noise)(x, u, rule.nodes)),
            )

        def model(rule: Rule, chart: Chart, player: Any, x: Any, u: Any, *known: Any) -> Model:
            gradients, hessians, prices = known
            curved = game.feasible.packing is None

            def slopes(u: Any, moved: Any) -> Any:
                """The gradient, when the next states have `moved` the spline's slopes."""
                pulls = gradients + (hessians * moved[:, None, :]).sum(axis=2)
                back = jax.vjp(lambda u: outcome(rule, chart, x, u), u)[1]
                (total,) = back((player, game.discount * rule.weights[:, None] * pulls))
                return total

            def gradient(u: Any) -> Any:
                places = outcome(rule, chart, x, u)[1]
                total = slopes(u, places - jax.lax.stop_gradient(places))
                limits = jax.jacfwd(game.feasible.margins, 1)(x, u)
                priced = jax.numpy.where(prices[:, None] > 0, prices[:, None] * limits, 0)
                return total - curved * priced.sum(axis=0), (total, limits)

            hessian, (total, limits) = jax.jacfwd(gradient, has_aux=True)(u)
            margins = game.feasible.margins(x, u)
            return Model(total * span, hessian * np.outer(span, span), margins, limits * span)

        self.outcome = rowwise(outcome, shared=2, chunk=256)
        self.model = rowwise(model, shared=3, chunk=256)


@dataclass(frozen=True, eq=False)
class Stage:
    """The one-step problems at the states `x`, which have the feasible actions `inner`."""

    payoffs: Payoffs
    grid: StateGrid
    rule: Rule
    x: Floats
    inner: Floats
    resolution: float  # the least gain worth a step, relative to a payoff's scale

    @classmethod
    def on_nodes(cls, payoffs: Payoffs, grid: StateGrid, resolution: float, seed: int) -> Stage:
        chance = payoffs.game.distribution
        size = (
            (24, 16, 16)[len(grid.axes) - 1]
            if chance.size == 1
            else (36, 16, 16)[len(grid.axes) - 1]
        )
        return cls(
            payoffs,
            grid,
            payoffs.game.structure.rule(size, seed),
            grid.nodes,
            grid.inner,
            resolution,
        )

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, x=self.x[rows], inner=self.inner[rows])

    @property
    def _kernels(self) -> _Kernels:
        kernels: _Kernels = self.payoffs.game.derived(
            ("stage", self.payoffs), lambda: _Kernels(self.payoffs)
        )
        return kernels

    def outcome(self, u: Floats) -> Outcome:
        payoffs, places = self._kernels.outcome(self.rule, self.grid.chart, self.x, u)
        return Outcome(payoffs, places, self.rule.weights)

    def onward(self, outcome: Outcome, spline: Floats) -> Floats:
        """The discounted mean of a spline over the next states."""
        ahead = self.grid.at(spline, outcome.places)
        return np.asarray(self.payoffs.game.discount * np.vecdot(ahead, outcome.weights))

    def worth(self, outcome: Outcome, player: int, spline: Floats) -> Floats:
        """The stage value to `player`; minus infinity where it is undefined."""
        total = outcome.payoffs[:, player] + self.onward(outcome, spline)
        defined = np.isfinite(total) & np.isfinite(outcome.places.sum(axis=(1, 2)))
        return np.where(defined, total, -np.inf)

    def model(
        self, u: Floats, places: Floats, player: int, spline: Floats, prices: Floats
    ) -> Model:
        """Derivatives at `u`, which leads to `places`. `prices` weigh the margins' curvature."""
        # On a face, a root has no derivative, and one NaN would spoil every player's.
        nudged = u + 1e-10 * (self.inner - u)
        shared = self.rule, self.grid.chart, np.eye(len(self.payoffs))[player]
        known = *self.grid.slopes_at(spline, places), prices
        result: Model = self._kernels.model(*shared, self.x, nudged, *known)
        return result

    def step(
        self, u: Floats, model: Model, free: np.ndarray, share: float = 0.99
    ) -> tuple[Floats, Floats, Floats]:
        """The Newton step of the `free` actions, its first-order gain, and the margins' prices.

        A step uses at most `share` of the room under each limit, where values may be singular.
        """
        game, columns = self.payoffs.game, np.flatnonzero(free)
        span, box, unit = game.feasible.span, game.action_box, np.eye(len(columns))
        gradient, hessian = model.gradient[:, columns], model.hessian[:, columns][:, :, columns]
        smooth = np.isfinite(gradient.sum(axis=1) + hessian.sum(axis=(1, 2)))
        gradient[~smooth], hessian[~smooth] = 0, 0
        walls = np.broadcast_to(np.vstack([-unit, unit]), (len(u), 2 * len(unit), len(unit)))
        rows = np.concatenate([model.slopes[:, :, columns], walls], axis=1)
        free_room = [np.minimum(gap / span, 1)[:, columns] for gap in (u - box.low, box.high - u)]
        room = share * np.hstack([-model.margins, *free_room])
        usable = np.isfinite(room + rows.sum(axis=2))
        rows[~usable], room[~usable] = 0, 0
        steps, prices = np.zeros(gradient.shape), np.zeros(room.shape)
        symmetric = (hessian + hessian.transpose(0, 2, 1)) / 2
        gradient, symmetric, rows, room = map(
            np.ascontiguousarray, (gradient, symmetric, rows, room)
        )
        newton_steps(gradient, symmetric, rows, np.maximum(room, 0), steps, prices)
        step = np.zeros(u.shape)
        step[:, columns] = steps = np.nan_to_num(steps, posinf=0, neginf=0)
        return step * span, (steps * gradient).sum(axis=1), prices[:, : model.margins.shape[1]]

    def allowed(self, proposal: Floats, free: np.ndarray, fallback: Floats) -> Floats:
        u, found = self.payoffs.game.feasible(self.x, proposal, free)
        return np.where(found[:, None], u, fallback)

    def climb(
        self, u: Floats, player: int, spline: Floats, rounds: int = 30
    ) -> tuple[Floats, Floats]:
        """From `u` up to a local maximum for `player`: the actions and their stage values."""
        free, least = self.payoffs.controls[player], self.resolution * self.payoffs.scales[player]
        u, outcome = u.copy(), self.outcome(u)
        places, worth = outcome.places, self.worth(outcome, player, spline)
        prices = np.zeros((len(u), len(self.payoffs.game.feasible.scale)))
        rows = np.flatnonzero(np.isfinite(worth))
        for _ in range(rounds):
            model = self[rows].model(u[rows], places[rows], player, spline, prices[rows])
            step, promise, prices[rows] = self[rows].step(u[rows], model, free)
            moving = np.zeros(len(u), bool)
            for _ in range(12):
                rows, step, promise = (a[promise > least] for a in (rows, step, promise))
                if not len(rows):
                    break
                trial = self[rows].allowed(u[rows] + step, free, u[rows])
                outcome = self[rows].outcome(trial)
                rise = self.worth(outcome, player, spline) - worth[rows]
                better = rise > 0.1 * promise
                taken = rows[better]
                u[taken], places[taken] = trial[better], outcome.places[better]
                worth[taken] += rise[better]
                moving[taken] = rise[better] > 30 * least
                step, promise = step / 3, np.where(better, 0, promise / 3)
            if not len(rows := np.flatnonzero(moving)) or out_of_time():
                break
        return u, worth

    def explore(
        self, u: Floats, player: int, spline: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """As `climb`, and again from the best of actions scattered over the feasible set."""
        game, free = self.payoffs.game, self.payoffs.controls[player]
        u, worth = self.climb(u, player, spline)
        centre = self.allowed(np.where(free, self.inner, u), free, u)
        share: Any
        best, most = centre, np.full(len(u), -np.inf)
        if out_of_time():
            return u, worth
        for k in range(int(np.clip(3e5 / len(u) / (len(self.rule.weights) + 4), 10, 96))):
            if k < 4:  # what serves in a neighbouring state, or in any other
                proposal, share = (
                    np.roll(u, (1, -1, self.grid.side, rng.integers(len(u)))[k], 0),
                    0.999,
                )
            else:
                proposal = game.action_range.at(np.clip(rng.uniform(-0.2, 1.2, u.shape), 0, 1))
                share = np.minimum(rng.uniform(0, 2, (len(u), 1)), 0.999)
            outer = self.allowed(np.where(free, proposal, u), free, centre)
            trial = centre + share * (outer - centre)
            if game.feasible.packing is None:
                trial = self.allowed(trial, free, outer)
            value = self.worth(self.outcome(trial), player, spline)
            # Near `u` a trial would only lead back to it.
            value[
                np.abs(trial - u).max(axis=1) < 0.1 * np.abs(outer - centre).max(axis=1)
            ] = -np.inf
            best, most = np.where((value > most)[:, None], trial, best), np.maximum(value, most)
        other, rival = self.climb(best, player, spline, rounds=6)
        better = rival > worth + 10 * self.resolution * self.payoffs.scales[player]
        return np.where(better[:, None], other, u), np.where(better, rival, worth)
