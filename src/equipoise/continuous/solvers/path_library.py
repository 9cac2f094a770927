"""Feedback for one payoff without noise, from a library of optimal paths.

Each path is found by multiple shooting, which does not mind an unstable system: a primal-dual
interior-point method whose Newton steps are Riccati passes (Rao, Wright and Rawlings, Application
of interior-point methods to model predictive control, 1998). The last pass gives the best reply
to a small departure from each state, and play follows that of the nearest state.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import compiled
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.game import probes
from equipoise.continuous.game.fitted_rules import Piecewise
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import policy_of
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time, report


class _Settings(NamedTuple):
    paths: tuple[int, ...] = 1, 12, 96  # of each library
    cautions: tuple[float, ...] = 0.0, 1e-4, 1e-3, 1e-2, 1e-1, 1.0
    trials: int = 256  # states of the region from which libraries are compared
    steps: int = 300  # the most of a path, unless the game has a horizon
    kept: float = 0.6  # the share of those that its end does not disturb
    iterations: int = 120
    barrier: float = 1e-9  # the last one, and the error that ends the search
    near: float = 0.02  # of the extent of play; a nearer state is dropped if it adds nothing
    same: float = 1e-4  # of an action's span


_SETTINGS = _Settings()


class _Path(NamedTuple):
    """For each step, with the slacks and duals of its limits and the next state's costate."""

    x: Any
    u: Any
    slacks: Any
    duals: Any
    costates: Any


def library_rules(payoffs: Payoffs, seed: int) -> Iterator[Piecewise]:
    """Ever larger libraries of paths, from `initial` and from across the region.

    Each has the feedback that earns most in trials, and is offered if that beats the last one.
    """
    game, search = payoffs.game, _InteriorPoint(payoffs)
    trials = probes.judged_states(game, _SETTINGS.trials, seed)
    paths, most = [], -np.inf

    def earned(rule: Piecewise) -> float:
        returns = payoffs.returns(policy_of(game, rule), trials, seed, remainder=0.05)
        return float(np.fmax(returns.mean(), -1e300))

    for count, start in enumerate([game.initial, *trials[: _SETTINGS.paths[-1] - 1]], 1):
        report(f"optimal path {count}")
        if (path := search.optimal_path(start)) is not None:
            paths.append(path)
        if not paths or (out_of_time() and count > 1):
            return
        if count in _SETTINGS.paths:
            rules = []
            for caution in _SETTINGS.cautions:
                parts = zip(*(search.local_rules(path, caution) for path in paths), strict=True)
                rules.append(_thinned(game, *map(np.concatenate, parts)))
            if max(means := [earned(rule) for rule in rules]) > most:
                most = max(means)
                yield rules[int(np.argmax(means))]


def _thinned(game: ContinuousGame, x: Floats, proposals: Floats, slopes: Floats) -> Piecewise:
    extent = np.maximum(np.ptp(x, axis=0), game.region.span)
    units = np.where(game.states.integer, 0.01, extent)  # so that the mode is matched first
    box, slack = game.action_box, _SETTINGS.same * game.feasible.span
    kept, covered = [], game.has_ended(x)
    while not covered.all():
        kept.append(k := int(covered.argmin()))
        rows = np.flatnonzero(np.linalg.norm((x - x[k]) / units, axis=1) < _SETTINGS.near)
        given, wanted = proposals[k] + (x[rows] - x[k]) @ slopes[k].T, proposals[rows]
        errors = np.abs(given.clip(box.low, box.high) - wanted.clip(box.low, box.high))
        covered[rows] |= (errors <= slack).all(axis=1)
    return Piecewise(x[kept], units, proposals[kept], slopes[kept])


class _InteriorPoint:
    """It minimises minus the payoff. Costates, duals and the barrier are in current values."""

    def __init__(self, payoffs: Payoffs) -> None:
        game = self._game = payoffs.game
        self._payoffs, self._scale = payoffs, payoffs.scales[0]
        self._steps = game.horizon or min(2 * game.duration.steps_until(1e-3), _SETTINGS.steps)
        ends = np.concatenate([-game.action_box.low, game.action_box.high])
        walls = np.vstack([sign * np.diag(1 / game.feasible.span) for sign in (-1, 1)])
        self._walls = walls[np.isfinite(ends)]
        self._ends = (ends / np.tile(game.feasible.span, 2))[np.isfinite(ends)]
        self._first, self._next = compiled(self._guess), compiled(self._iterated)

    def optimal_path(self, start: Floats) -> _Path | None:
        path = self._first(start, probes.inner_actions(self._game, start[None])[0][0])
        centring = 1.0
        for _ in range(_SETTINGS.iterations):
            after, *figures, _ = self._next(path, centring, 0.0)
            share, error = map(float, figures)
            if not error > _SETTINGS.barrier or out_of_time():
                break
            # Short steps show that the barrier is too weak for the duals that are needed.
            path, centring = after, 5.0 if share < 0.2 else 1.0 if share < 0.5 else 0.2
        return path if error < 1e-5 else None

    def local_rules(self, path: _Path, caution: float) -> tuple[Floats, ...]:
        """The path's states, with their proposals and slopes.

        The best feedback counts on room that a limit may deny it. With `caution`, using up all of
        a slack costs it that many times the path's largest dual.
        """
        price = caution * float(np.max(np.asarray(path.duals), initial=0))
        kept = self._game.horizon or int(np.ceil(_SETTINGS.kept * self._steps))
        found = path.x, *self._next(path, 1.0, price)[-1]
        return tuple(np.nan_to_num(np.asarray(own)[:kept], posinf=0, neginf=0) for own in found)

    def _stage(self, z: Any) -> tuple[Any, Any, Any]:
        """The cost, the next state and the limits, for `z` = (x, u)."""
        game, noise = self._game, self._game.distribution.mean
        x, u = jnp.split(z, [game.states.size])
        x = jnp.where(game.states.integer, jax.lax.stop_gradient(x), x)
        limits = game.feasible.margins(x, u) / game.feasible.scale, self._walls @ u - self._ends
        cost = -self._payoffs.function(x, u, noise)[0] / self._scale
        return cost, game.transition(x, u, noise), jnp.concatenate(limits)

    def _guess(self, start: Any, u: Any) -> _Path:
        """The real entries stay at the start, and so do not run away."""

        def step(x: Any, _: None) -> tuple[Any, _Path]:
            _, after, limits = self._stage(jnp.append(x, u))
            slacks = jnp.maximum(-limits, 0.01)
            return jnp.where(self._game.states.integer, after, x), _Path(
                x, u, slacks, 1 / slacks, 0 * x
            )

        return jax.lax.scan(step, start, length=self._steps)[1]

    def _model(self, at: _Path, barrier: Any) -> tuple[Any, ...]:
        """One step's gradient, convex Hessian and pull of the barrier; next state and limits."""
        game, z = self._game, jnp.append(at.x, at.u)

        def lagrangian(z: Any) -> Any:
            cost, after, limits = self._stage(z)
            return cost + game.discount * at.costates @ after + at.duals @ limits

        (_, after, limits), (slope, moves, normals) = self._stage(z), jax.jacfwd(self._stage)(z)
        units = np.append(game.region.span, game.feasible.span)
        sizes, ways = jnp.linalg.eigh(jax.hessian(lagrangian)(z) * np.outer(units, units))
        bend = (ways * (jnp.abs(sizes) + 1e-10)) @ ways.T / np.outer(units, units)
        pull = (barrier + at.duals * (limits + at.slacks)) / at.slacks
        return slope + pull @ normals, bend, after, moves, limits, normals

    def _iterated(
        self, path: _Path, centring: Any, caution: Any
    ) -> tuple[_Path, Any, Any, tuple[Any, Any]]:
        """The path after a share of Newton's step; that share; the error and rules before it."""
        game, size = self._game, self._game.states.size
        gap = (path.slacks * path.duals).sum() / max(path.slacks.size, 1)
        barrier = jnp.maximum(centring * gap, _SETTINGS.barrier / 10)
        models = jax.vmap(self._model, (0, None))(path, barrier)
        slopes, bends, after, moves, limits, normals = models
        defects = (after - jnp.roll(path.x, -1, axis=0)).at[-1].set(0)
        binds = path.duals > path.slacks
        stiffness = path.duals / path.slacks + jnp.where(binds, 0, caution / path.slacks**2)

        def backward(later: tuple[Any, Any], step: tuple[Any, ...]) -> tuple[Any, Any]:
            (costate, curvature), (slope, bend, move, defect, normal, stiff) = later, step
            slope += game.discount * (costate + curvature @ defect) @ move
            free = bend + game.discount * move.T @ curvature @ move
            bend = free + (normal.T * stiff) @ normal
            given = jnp.column_stack([slope[size:], bend[size:, :size]])
            reply = -jnp.linalg.solve(bend[size:, size:], given)
            loop = jnp.vstack([np.eye(size), reply[:, 1:]])
            earlier = (slope + bend[:, size:] @ reply[:, 0]) @ loop, loop.T @ bend @ loop
            return earlier, (reply, later, free.diagonal()[size:])

        def forward(dx: Any, step: tuple[Any, ...]) -> tuple[Any, Any]:
            reply, move, defect, (costate, curvature) = step
            dz = jnp.append(dx, reply @ jnp.append(1, dx))
            return (dx := move @ dz + defect), (dz, costate + curvature @ dx)

        last, steps = (np.zeros(size), np.zeros((size, size))), (slopes, bends, moves, defects)
        swept = jax.lax.scan(backward, last, (*steps, normals, stiffness), reverse=True)
        replies, values, own_bends = swept[1]
        dz, costates = jax.lax.scan(forward, last[0], (replies, moves, defects, values))[1]
        ds = -limits - path.slacks - jnp.einsum("tcz,tz->tc", normals, dz)
        dy = barrier / path.slacks - path.duals - stiffness * ds

        z, halves = jnp.hstack([path.x, path.u]), 0.5 ** np.arange(6) ** 1.5
        shares = halves * _to_boundary(path.slacks, ds)
        tried = jax.vmap(jax.vmap(self._stage))(z + shares[:, None, None] * dz)
        share = shares[jnp.isfinite(tried[0] + tried[1].sum(axis=2)).all(axis=1).argmax()]
        moved = _Path(
            path.x + share * dz[:, :size],
            path.u + share * dz[:, size:],
            path.slacks + share * ds,
            path.duals + _to_boundary(path.duals, dy) * dy,
            path.costates + share * (costates - path.costates),
        )
        reach = jnp.maximum(jnp.ptp(z, axis=0), np.append(game.region.span, game.feasible.span))
        error = jnp.maximum(gap, ((dz / reach) ** 2).max())

        # An action on its limit aims past it by its dual, and so leaves it when that turns.
        walls, gains = slice(limits.shape[1] - len(self._ends), None), replies[..., 1:]
        pressed = binds[:, walls, None] * self._walls / own_bends[:, None]
        turning = stiffness[:, walls, None] * (self._walls @ gains)
        past = jnp.einsum("tc,tca->ta", path.duals[:, walls], pressed)
        return moved, share, error, (path.u + past, gains + pressed.mT @ turning)


def _to_boundary(positive: Any, change: Any) -> Any:
    """The share of a change that leaves a hundredth of each number, or more."""
    return 0.99 / jnp.max(-change / positive, initial=0.99)
