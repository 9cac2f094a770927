"""Grids of states, and the splines that carry values between their nodes."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from equipoise.continuous.control import splines
from equipoise.continuous.control.domains import Domain, domain_around
from equipoise.continuous.game import probes
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import Table
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats

MOST_STATES = 3
MOST_ACTIONS = 16
# Splines overshoot, and where play moves slowly policy iteration learns to live off that.
_DISSIPATION = 0.05


def suits_grid(game: ContinuousGame) -> bool:
    return game.states.size <= MOST_STATES and game.action_box.size <= MOST_ACTIONS


class Chart(NamedTuple):
    """Maps NumPy or JAX states to coordinates in which the nodes are whole numbers."""

    domain: Domain
    origin: Floats
    spacing: Floats

    def __call__(self, x: Any) -> Any:
        return (self.domain.warp(x) - self.origin) / self.spacing


class StateGrid:
    """`side` nodes along each axis of a domain, each with an `inner` feasible action."""

    def __init__(self, game: ContinuousGame, reach: Box, side: int) -> None:
        self.reach, self.side, size = reach, side, game.states.size
        for padding in (0.2, 0.0):
            self.domain = domain_around(game, reach, side, padding)
            first, last = self.domain.warp(self.domain.edges)
            self.axes = self._axes(self.domain.unwarp(np.linspace(first, last, side)).T.copy())
            self.nodes = np.stack(np.meshgrid(*self.axes, indexing="ij"), -1).reshape(-1, size)
            self.inner, found = probes.inner_actions(game, self.nodes)
            if found.all():
                break
        else:
            probes.require_feasible(game, self.nodes[~found], "the reachable state")
        self.chart = Chart(self.domain, first, (last - first) / (side - 1))
        self._shape = np.array([side + 2] * size + [1] * (3 - size))

    def _axes(self, even: Floats) -> tuple[Floats, ...]:
        return tuple(even)

    @cached_property
    def _fit(self) -> Floats:
        return _not_a_knot(self.side) @ smoothing(self.side, _DISSIPATION)

    def table(self, actions: Floats) -> Table:
        return Table(self.axes, actions.reshape(*[self.side] * len(self.axes), -1))

    def along_axes(self, matrix: Floats, values: Floats) -> Floats:
        """Apply a matrix to the values at the nodes, along each axis in turn."""
        for _ in self.axes:
            values = values.reshape(matrix.shape[1], -1).T @ matrix.T
        return values.ravel()

    def spline(self, values: Floats) -> Floats:
        """The coefficients of the spline through `values` at the nodes, less their zigzags."""
        shape = [self.side + 2] * len(self.axes)
        return self.along_axes(self._fit, values).reshape(shape).ravel(order="F")

    def unspline(self, weights: Floats) -> Floats:
        """The transpose of `spline`: from weights on the coefficients to weights on the nodes."""
        shape = [self.side + 2] * len(self.axes)
        return self.along_axes(self._fit.T, weights.reshape(shape, order="F"))

    def at(self, spline: Floats, places: Floats) -> Floats:
        """The spline's values at chart coordinates (..., S)."""
        return self._interpolated(spline, places, 1)[..., 0]

    def slopes_at(self, spline: Floats, places: Floats) -> tuple[Floats, Floats]:
        """Its gradients (..., S) and Hessians (..., S, S)."""
        out, size = self._interpolated(spline, places, 10), len(self.axes)
        return out[..., 1 : 1 + size], out[..., splines.HESSIAN[:size, :size]]

    def _interpolated(self, spline: Floats, places: Floats, columns: int) -> Floats:
        points = np.ascontiguousarray(places).reshape(-1, places.shape[-1])
        out = np.empty((len(points), columns))
        splines.interpolate(spline, self._shape, points, out)
        return out.reshape(*places.shape[:-1], columns)

    def averaging(self, places: Floats, weights: Floats) -> sparse.csr_array:
        """The matrix that takes a spline to its weighted means over `places` (B, K, S)."""
        columns = int(self._shape.prod())
        most = len(places) * min(len(weights) * 4 ** len(self.axes), columns)
        ends, indices, data = np.zeros(len(places) + 1, int), np.empty(most, int), np.empty(most)
        splines.averaging_rows(
            self._shape, np.ascontiguousarray(places), weights, ends, indices, data
        )
        return sparse.csr_array(
            (data[: ends[-1]], indices[: ends[-1]], ends), shape=(len(places), columns)
        )

    def discounted_sum(self, onward: sparse.csr_array, rewards: Floats, guess: Floats) -> Floats:
        """The values at the nodes that solve `values = rewards + onward @ spline(values)`."""
        count = len(self.nodes)
        if len(self.axes) == 1:
            return np.asarray(np.linalg.solve(np.eye(count) - onward @ self._fit, rewards), float)

        def apply(values: Floats) -> Floats:
            return np.asarray(values - onward @ self.spline(values))

        system = linalg.LinearOperator((count, count), apply, dtype=float)
        residual, goal = rewards - apply(guess), 1e-10 * np.linalg.norm(rewards) + 1e-300
        change, failed = linalg.bicgstab(system, residual, rtol=0, atol=goal, maxiter=300)
        if failed or not np.linalg.norm(residual - apply(change)) <= 100 * goal:
            change = linalg.gcrotmk(system, residual, rtol=0, atol=goal, maxiter=30, m=40)[0]
        return np.asarray(guess + change)


def smoothing(side: int, strength: float, order: int = 4) -> Floats:
    """(side, side): a filter that penalises differences, and so leaves low polynomials alone."""
    differences = np.diff(np.eye(side), order, axis=0)
    return np.linalg.inv(np.eye(side) + strength * differences.T @ differences).astype(float)


def _not_a_knot(side: int) -> Floats:
    """(side + 2, side): from values to coefficients, with one cubic over the two end cells."""
    system = sum(weight / 6 * np.eye(side + 2, k=k) for k, weight in ((-1, 1), (0, 4), (1, 1)))
    conditions = np.array(system)
    conditions[0, :5] = conditions[-1, -5:] = 1, -4, 6, -4, 1
    return np.linalg.inv(conditions)[:, 1:-1]
