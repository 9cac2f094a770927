"""The problem of one step in a smooth game, by sequential quadratic programming.

Each step maximises the Q-value's second-order expansion under the linearised constraints, and a
line search shortens it (Nocedal and Wright, Numerical Optimization, 2006, chapter 18).
"""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import jax
import numpy as np

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.control.active_set import newton_steps
from equipoise.continuous.control.grids import Chart
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.policy_iteration import Lookahead, Stage, next_states
from equipoise.continuous.control.splines import SplineGrid
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.noise import Rule
from equipoise.continuous.game.quadrature import Quadrature
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time

_NOISE_NODES = (24, 16, 16), (36, 16, 16)  # for one entry of noise and for more, by the states


class Expansion(NamedTuple):
    """A Q-value's gradient and Hessian, and the margins with their slopes; all per span."""

    gradient: Floats
    hessian: Floats
    margins: Floats
    slopes: Floats


def newton_step(
    game: ContinuousGame,
    u: Floats,
    model: Expansion,
    free: np.ndarray | bool = True,
    share: float = 0.99,
) -> tuple[Floats, Floats, Floats, Floats]:
    """The Newton step of the `free` actions, its first-order gain, the duals, and their force.

    The force is the part of those actions' gradient that limits hold back.
    A step uses at most `share` of the room under each limit, where values may be singular.
    """
    columns = np.flatnonzero(np.broadcast_to(free, u.shape[1]))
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
    steps, duals = np.zeros(gradient.shape), np.zeros(room.shape)
    symmetric = (hessian + hessian.transpose(0, 2, 1)) / 2
    programs = map(np.ascontiguousarray, (gradient, symmetric, rows, np.maximum(room, 0)))
    gradient, symmetric, rows, room = programs
    newton_steps(gradient, symmetric, rows, room, steps, duals)
    step = np.zeros(u.shape)
    step[:, columns] = steps = np.nan_to_num(steps, posinf=0, neginf=0)
    promise, force = (steps * gradient).sum(axis=1), (duals[:, None] @ rows)[:, 0]
    return step * span, promise, duals[:, : model.margins.shape[1]], force


def _rule_size(game: ContinuousGame) -> int:
    entries = game.distribution.size - game.stated.draws_lots
    return _NOISE_NODES[entries != 1][game.real_size - 1]


def _following_kinks(game: ContinuousGame) -> Quadrature | None:
    """Rules cut for each point, where the noise meets kinks that move, as in `min(stock, demand)`.

    The expectation is then smooth, and they give its slope. One rule for all would put a kink at
    each of its nodes.
    """
    structure = game.structure
    if structure.noise_steps or not any(cuts.moving for cuts in structure.noise_cuts):
        return None
    quadrature = structure.quadrature(_rule_size(game))
    return quadrature if quadrature.resolves else None


class _Kernels:
    """Neither depends on the grid or on the player, so each is compiled once for a game."""

    def __init__(self, payoffs: Payoffs) -> None:
        game, span = payoffs.game, payoffs.game.feasible.span
        quadrature = _following_kinks(game)

        def lookahead(rule: Rule, chart: Chart, x: Any, u: Any) -> Lookahead:
            rule = quadrature(x, jax.lax.stop_gradient(u)) if quadrature else rule
            earned = jax.vmap(payoffs.function, (None, None, 0))(x, u, rule.nodes)
            states, weights = next_states(game, x, u, rule)
            return Lookahead(rule.weights @ earned, chart(states), weights)

        def expand(rule: Rule, chart: Chart, player: Any, x: Any, u: Any, *known: Any) -> Expansion:
            levels, gradients, hessians, duals = known
            curved, size = game.feasible.packing is None, gradients.shape[1]

            def gradient(u: Any) -> Any:
                (_, places, weights), back = jax.vjp(lambda u: lookahead(rule, chart, x, u), u)
                # As the next states move, so do the spline's values and slopes at them.
                moved = (places - jax.lax.stop_gradient(places))[:, :size]
                slopes = gradients + (hessians * moved[:, None, :]).sum(axis=2)
                pulls = jax.numpy.pad(slopes, [(0, 0), (0, places.shape[1] - size)])
                values = levels + (gradients * moved).sum(axis=1)
                onward = game.discount * weights[:, None] * pulls, game.discount * values
                (total,) = back(Lookahead(player, *onward))
                limits = jax.jacfwd(game.feasible.margins, 1)(x, u)
                bent = jax.numpy.where(duals[:, None] > 0, duals[:, None] * limits, 0)
                return total - curved * bent.sum(axis=0), (total, limits)

            hessian, (total, limits) = jax.jacfwd(gradient, has_aux=True)(u)
            margins = game.feasible.margins(x, u)
            return Expansion(total * span, hessian * np.outer(span, span), margins, limits * span)

        self.lookahead = rowwise(lookahead, shared=2, chunk=256)
        self.expand = rowwise(expand, shared=3, chunk=256)


class NewtonStage(Stage[SplineGrid]):
    """A stage on splines, with one rule for the noise in all states unless its kinks move."""

    @classmethod
    def of(cls, payoffs: Payoffs, grid: SplineGrid, resolution: float, seed: int) -> Self:
        rule = grid.game.structure.rule(_rule_size(grid.game), seed)
        return cls(payoffs, grid, grid.nodes, grid.inner, rule, resolution)

    @property
    def _kernels(self) -> _Kernels:
        payoffs = self.payoffs
        kernels: _Kernels = payoffs.game.derived(("stage", payoffs), lambda: _Kernels(payoffs))
        return kernels

    def lookahead(self, u: Floats) -> Lookahead:
        ahead: Lookahead = self._kernels.lookahead(self.rule, self.grid.chart, self.x, u)
        return ahead

    def expand(
        self, u: Floats, places: Floats, player: int, spline: Floats, duals: Floats
    ) -> Expansion:
        """Derivatives at `u`, which leads to `places`. Multipliers `duals` weigh the margins."""
        # On a face, a root has no derivative, and one NaN would spoil every player's.
        nudged = u + 1e-10 * (self.inner - u)
        shared = self.rule, self.grid.chart, np.eye(len(self.payoffs))[player]
        known = *self.grid.slopes_at(spline, places), duals
        result: Expansion = self._kernels.expand(*shared, self.x, nudged, *known)
        return result

    def step(
        self, u: Floats, model: Expansion, free: np.ndarray | bool = True, share: float = 0.99
    ) -> tuple[Floats, Floats, Floats]:
        return newton_step(self.payoffs.game, u, model, free, share)[:3]

    def climb(
        self, u: Floats, player: int, spline: Floats, rounds: int = 30
    ) -> tuple[Floats, Floats]:
        free, least = self.payoffs.controls[player], self.resolution * self.payoffs.scales[player]
        u, ahead = u.copy(), self.lookahead(u)
        places, q = ahead.places, self.q_values(ahead, player, spline)
        duals = np.zeros((len(u), len(self.payoffs.game.feasible.scale)))
        rows = np.flatnonzero(np.isfinite(q))
        for _ in range(rounds):
            model = self[rows].expand(u[rows], places[rows], player, spline, duals[rows])
            step, promise, duals[rows] = self[rows].step(u[rows], model, free)
            moving = np.zeros(len(u), bool)
            for _ in range(12):
                rows, step, promise = (a[promise > least] for a in (rows, step, promise))
                if not len(rows):
                    break
                trial = self[rows].allowed(u[rows] + step, u[rows], free)
                ahead = self[rows].lookahead(trial)
                rise = self.q_values(ahead, player, spline) - q[rows]
                better = rise > 0.1 * promise
                taken = rows[better]
                u[taken], places[taken] = trial[better], ahead.places[better]
                q[taken] += rise[better]
                moving[taken] = rise[better] > 30 * least
                step, promise = step / 3, np.where(better, 0, promise / 3)
            if not len(rows := np.flatnonzero(moving)) or out_of_time():
                break
        return u, q

    def explore(
        self, u: Floats, player: int, spline: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """As `climb`, and again from the best of actions scattered over the feasible set."""
        game, free = self.payoffs.game, self.payoffs.controls[player]
        u, q = self.climb(u, player, spline)
        if out_of_time():
            return u, q
        centre = self.allowed(np.where(free, self.inner, u), u, free)
        best, most = centre, np.full(len(u), -np.inf)
        states = max(len(u), len(self.grid.nodes) * bool(game.horizon))  # all steps share the work
        for k in range(int(np.clip(3e5 / states / (len(self.rule.weights) + 4), 10, 96))):
            if k < 4:  # what serves in a neighbouring state, or in any other
                proposal = np.roll(u, (1, -1, self.grid.side, rng.integers(len(u)))[k], 0)
            else:
                proposal = game.action_range.at(np.clip(rng.uniform(-0.2, 1.2, u.shape), 0, 1))
            share = 0.999 if k < 4 else np.minimum(rng.uniform(0, 2, (len(u), 1)), 0.999)
            outer = self.allowed(np.where(free, proposal, u), centre, free)
            trial = centre + share * (outer - centre)
            if game.feasible.packing is None:
                trial = self.allowed(trial, outer, free)
            value = self.q_values(self.lookahead(trial), player, spline)
            # Near `u` a trial would only lead back to it.
            near = np.abs(trial - u).max(axis=1) < 0.1 * np.abs(outer - centre).max(axis=1)
            value[near] = -np.inf
            best, most = np.where((value > most)[:, None], trial, best), np.maximum(value, most)
        other, rival = self.climb(best, player, spline, rounds=6)
        better = rival > q + 10 * self.resolution * self.payoffs.scales[player]
        return np.where(better[:, None], other, u), np.where(better, rival, q)
