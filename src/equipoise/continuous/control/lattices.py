"""A grid for values with kinks, steps and huge penalties, which would make a spline ring.

Its axes hold the levels at which the game branches, with a node on either side. Values are
multilinear between nodes, plus a parabola along each axis whose curvature is the lesser of the two
ends' (the minmod limiter). That is exact for quadratics, and what happens in one cell stays there.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from equipoise.continuous.control.grids import StateGrid, hull
from equipoise.continuous.control.jumps import jumps_along
from equipoise.continuous.game import probes
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.modes import occurring
from equipoise.continuous.game.policies import Table
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats, Integers
from equipoise.core.errors import InputError
from equipoise.core.kernels import inner_kernel, is_finite, kernel

_CROWDED = np.array([0.04, 0.1, 0.18, 0.28, 0.4, 0.6, 0.9])  # in cells from a threshold
_THIN = 1e-2  # a cell this much narrower than usual lies across a branch point


@dataclass(eq=False)
class Lattice(StateGrid):
    """Nodes stand on each branch point, and `margin` (a share of the region) to either side.

    So they do at a policy's `thresholds`, where they also crowd, since its flaws lie there. A
    `hollow` axis has no node on the point itself, so that play keeps clear of it by the margin.
    """

    margin: float = 0.0
    thresholds: Sequence[Floats] = ()
    hollow: np.ndarray | bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.domain.pulls.any():
            self.chart = self.chart._replace(spacing=None)
        self.sizes = np.array([len(axis) for axis in self.axes])
        padded = np.array([np.resize(axis, self.sizes.max()) for axis in self.axes])
        states = np.tile(self.game.initial, (padded.shape[1], 1))
        states[:, self.real] = padded.T
        self._levels = np.ascontiguousarray(self.chart(states).T[: len(self.axes)])
        self._stencils = [_stencil(axis) for axis in self.axes]

    def _axes(self, even: Floats) -> tuple[Floats, ...]:
        game, axes, hollow = self.game, [], np.broadcast_to(self.hollow, self.reach.size)
        for k, axis in zip(self.real.tolist(), even, strict=True):
            levels = game.structure.branches.of_states[k]
            limits, unit = (game.states.low[k], game.states.high[k]), game.region.span[k]
            on_limit = np.isclose(axis[[0, -1]], limits, 0, 1e-12 * unit)
            axis[[0, -1]] = np.where(on_limit, limits, axis[[0, -1]])
            # Beyond an edge that is no limit the last cell is extended, so it must not be thin.
            first, last = np.where(on_limit, limits, axis[[2, -3]])
            levels = levels[(levels >= first) & (levels <= last)]
            # Gains and values from the start matter most, so it gets a node.
            if 0 < (nearest := np.abs(axis - game.initial[k]).argmin()) < len(axis) - 1:
                axis[nearest] = game.initial[k]
            own = self.thresholds[k] if self.thresholds else np.zeros(0)
            own = own[(own > first) & (own < last) & (_distance(own, levels) > 1e-7 * unit)]
            cells, marked = np.gradient(axis), np.append(levels, own)
            crowd = own + np.outer([*_CROWDED, *-_CROWDED], np.interp(own, axis, cells))
            crowd = crowd[_distance(crowd, marked) > 1e-6 * unit]
            kept = (_distance(axis, levels) > 0.3 * cells) & (_distance(axis, own) > 1.2 * cells)
            kept[[0, -1]] = True
            # Without a margin, no state lies between a branch point and the nodes beside it.
            margin = self.margin or (1e-12 if self.domain.pulls.any() else 0)
            hair = np.maximum(margin * unit, _next_gap(marked))
            sides = marked + np.outer([-1, 1] if hollow[k] else [-1, 0, 1], hair)
            beyond = own + np.array([[-1e-8], [1e-8]]) * unit  # a jump may be a steep ramp
            nodes = np.concatenate([axis[kept], crowd, sides, beyond], axis=None)
            axes.append(np.unique(nodes.clip(axis[0], axis[-1])))
        return tuple(axes)

    def table(self, actions: Floats, turns: Sequence[Floats] | None = None) -> Table:
        """Where an action jumps between two nodes, each keeps its own up to the cell's middle.

        `turns` may give another share of the way, for each cell of each axis.
        Beside a branch point, the node keeps its action right up to that point.
        """
        axes, table = list(self.axes), actions.reshape(-1, *self.sizes, actions.shape[-1])
        for k, entry in enumerate(self.real):
            levels = self.game.structure.branches.of_states[entry]
            axis, table = self.axes[k], np.moveaxis(table, k + 1, 0)
            # All actions are cut together, so that a sum of them stays on its threshold.
            steps, jumps = np.diff(table, axis=0), jumps_along(table).max(axis=-1, keepdims=True)
            cells = np.flatnonzero(jumps.reshape(len(steps), -1).any(axis=1))
            low, high = axis[cells], axis[cells + 1]
            turn = 0.5 if turns is None else turns[k][cells].clip(1e-3, 1 - 1e-3)
            at_level = [_thin(axis)[cells] & np.isin(end, levels) for end in (low, high)]
            before = np.select(at_level, [low, high - _next_gap(high)], low + turn * (high - low))
            after = before + _next_gap(before)
            # Each side goes on along its own slope.
            widths, shape = np.diff(axis), (-1, *[1] * (len(axes) + 1))
            slopes = steps / widths.reshape(shape)
            own, slopes = slopes[cells], slopes * ~(jumps | _thin(axis).reshape(shape))
            slopes = np.concatenate([0 * slopes[:1], slopes, 0 * slopes[:1]])
            ways = (before - low).reshape(shape), (after - high).reshape(shape)
            added = [
                table[cells + end]
                + ways[end] * np.where(jumps[cells], slopes[cells + 2 * end], own)
                for end in (0, 1)
            ]
            axes[k], order = np.unique([*axis, *before, *after], return_index=True)
            table = np.moveaxis(np.concatenate([table, *added])[order], 0, k + 1)
        return self.table_on(axes, table)

    def spline(self, values: Floats) -> Floats:
        """The values at the nodes, and then each axis's curvature in the cell after each node."""
        parts = [values := values.reshape(-1, *self.sizes)]
        for k, (first, second, usable) in enumerate(self._stencils):
            lines = np.moveaxis(values, k + 1, -1)
            level = self._levels[k, : self.sizes[k]]
            bends = np.diff(np.diff(lines) / np.diff(level)) / (level[2:] - level[:-2])
            a, b = bends[..., first], bends[..., second]
            limited = usable * np.clip(a, np.minimum(b, 0), np.maximum(b, 0))
            parts.append(np.moveaxis(limited, -1, k + 1))
        return np.stack(parts, axis=1).ravel()

    def at(self, spline: Floats, places: Floats) -> Floats:
        points = np.ascontiguousarray(places).reshape(-1, places.shape[-1])
        out = np.empty(len(points))
        _interpolate(spline, self._levels, self.sizes, points, out)
        return out.reshape(places.shape[:-1])

    def averaging(self, places: Floats, weights: Floats) -> sparse.csr_array:
        count, size = len(places), len(self.sizes)
        points = np.ascontiguousarray(places).reshape(-1, places.shape[-1])
        shape = len(points), 2**size + size * 2 ** (size - 1)
        columns, shares = np.empty(shape, int), np.empty(shape)
        _all_terms(self._levels, self.sizes, points, columns, shares)
        shares *= np.broadcast_to(weights, places.shape[:2]).reshape(-1, 1)
        ends = np.arange(count + 1) * (shares.size // count)
        matrix = sparse.csr_array(
            (shares.ravel(), columns.ravel(), ends), shape=(count, (1 + size) * len(self.nodes))
        )
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    def _stationary_sum(self, onward: sparse.csr_array, rewards: Floats, guess: Floats) -> Floats:
        """By defect correction: the multilinear part is solved exactly, again and again.

        Without pivoting, a penalty's rounding stays in the states that can reach it.
        """
        count = len(self.nodes)
        plain = np.arange(onward.shape[1]).reshape(-1, 1 + len(self.sizes), self.sizes.prod())[:, 0]
        system = sparse.csc_array(sparse.eye_array(count) - onward[:, plain.ravel()])
        try:
            factors = splu(system, "MMD_AT_PLUS_A", 1e-3, options={"SymmetricMode": True})
        except RuntimeError:  # it is singular, which a discount below 1 rules out
            if self.game.discount < 1:
                raise
            raise InputError(
                "the discount is 1, but under some actions play can go on for ever; give a "
                "horizon, a discount below 1, or a chance that play ends whatever is played"
            ) from None
        values = factors.solve(rewards)
        for _ in range(30):
            change = factors.solve(rewards + onward @ self.spline(values) - values)
            values += change
            if (np.abs(change) <= 1e-11 * np.abs(values)).all():
                break
        return np.asarray(values)


def first_reach(game: ContinuousGame, *states: Floats) -> Box:
    """The box around the region, these states and the thresholds that play may want to cross."""
    reach = hull(game, *states)
    for k, levels in enumerate(game.structure.branches.of_states):
        for level in levels[(levels < reach.low[k]) | (levels > reach.high[k])]:
            past = reach.at(0.5) + 1.1 * (level - reach.at(0.5)) * (np.arange(reach.size) == k)
            wider = hull(game, reach.low, reach.high, past)
            if probes.inner_actions(game, occurring(game, probes.spread_over(wider, 64)))[1].all():
                reach = wider
    return reach


def _next_gap(points: Floats) -> Floats:
    """The way to the neighbouring floats; at 0, a way that can still be divided by."""
    return np.asarray(np.maximum(np.spacing(np.abs(points)), 1e-100))


def _distance(points: Floats, levels: Floats) -> Floats:
    return np.asarray(np.abs(points[..., None] - levels).min(axis=-1, initial=np.inf))


def _thin(axis: Floats) -> np.ndarray:
    widths = np.diff(axis)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(widths, 2), 5).max(axis=1)
    return np.asarray(widths < _THIN * around)


def _stencil(axis: Floats) -> tuple[Integers, Integers, np.ndarray]:
    """For the cell after each node, the two second differences to compare, and if there are two.

    Neither may reach across a thin cell.
    """
    cells, thin = np.arange(len(axis)), np.append(_thin(axis), True)
    start = np.maximum.accumulate(np.where(thin, cells + 1, 0))
    end = np.minimum.accumulate(np.where(thin, cells, len(axis))[::-1])[::-1]
    usable = ~thin & (end - start >= 3)
    first = usable * np.clip(cells - 1, start, end - 3)
    return first, first + 1, usable


@inner_kernel
def _terms(levels: Floats, sizes: Integers, point: Floats, columns: Integers, out: Floats) -> None:
    """Fill the coefficients' places and weights for one point. Past an edge, values go straight."""
    columns[0], out[0], used, count = 0, 1.0, 1, 1
    for k in range(len(sizes)):
        count *= sizes[k]
    stride = count
    for k in range(len(sizes)):
        stride //= sizes[k]
        x, cell, last = point[k] if is_finite(point[k]) else levels[k, 0], 0, sizes[k] - 1
        while last - cell > 1:
            middle = (cell + last) >> 1
            cell, last = (middle, last) if levels[k, middle] <= x else (cell, middle)
        behind, ahead = x - levels[k, cell], levels[k, cell + 1] - x
        share, added = behind / (levels[k, cell + 1] - levels[k, cell]), used
        for j in range(used):
            if columns[j] < count:
                columns[added] = columns[j] + cell * stride + (k + 1) * count
                out[added] = out[j] * min(-behind * ahead, 0.0)
                added += 1
            columns[added], out[added] = columns[j] + (cell + 1) * stride, out[j] * share
            columns[j], out[j] = columns[j] + cell * stride, out[j] * (1 - share)
            added += 1
        used = added
    if len(point) > len(sizes):
        for j in range(used):
            columns[j] += int(point[-1]) * (1 + len(sizes)) * count


@kernel
def _all_terms(
    levels: Floats, sizes: Integers, points: Floats, columns: Integers, out: Floats
) -> None:
    for p in range(len(points)):
        _terms(levels, sizes, points[p], columns[p], out[p])


@kernel
def _interpolate(
    coefficients: Floats, levels: Floats, sizes: Integers, points: Floats, out: Floats
) -> None:
    terms = (2 + len(sizes)) << (len(sizes) - 1)
    columns, weights = np.zeros(terms, np.int64), np.zeros(terms)
    for p in range(len(points)):
        _terms(levels, sizes, points[p], columns, weights)
        out[p] = 0.0
        for j in range(terms):
            out[p] += weights[j] * coefficients[columns[j]]
