"""Grids of states: the box that one covers, and coordinates in which values are smooth on it.

Only real entries have axes. Each mode, a step with values of the whole entries, has all nodes.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from equipoise.continuous.game import probes
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.modes import Modes, can_occur, within_bounds
from equipoise.continuous.game.policies import AnyPolicy, Table
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats, Integers

MOST_STATES, MOST_ACTIONS = 3, 16
MOST_MODES = 5000, 400, 100  # for one, two and three real entries
_SWEEPS, _MEMORY = 400, 24  # round a period; and how many of them Anderson's method combines
_SIDES = np.array([[1.0], [-1.0]])  # the inward direction at the low and at the high faces
_OCTAVES = 2.0 ** -np.arange(24)


def suits_grid(game: ContinuousGame) -> bool:
    fits = 0 < game.real_size <= MOST_STATES and game.action_box.size <= MOST_ACTIONS
    return fits and Modes.of(game.inner.region).total <= MOST_MODES[game.real_size - 1]


def side_for(game: ContinuousGame, side: int) -> int:
    """Fewer nodes along each axis where many modes share the work, but at least half."""
    return int(side * max(0.5, min(1, (4 / Modes.of(game.region).total) ** (0.5 / game.real_size))))


class Domain(NamedTuple):
    """Arrays of the shape (2, S) hold the low faces, then the high ones.

    Attributes:
        edges: The box.
        poles, pulls: Where rewards are singular beyond a face (a flat battery, an empty stock), and
            the weight of the logarithm that crowds nodes towards it.
        stops: States past these count as being on them: at the edge where values level off, else
            far out.
    """

    edges: Floats
    poles: Floats
    pulls: Floats
    stops: Floats
    centre: Floats
    width: Floats

    def warp(self, x: Any) -> Any:
        """An increasing function of each entry of NumPy or JAX states."""
        xp = x.__array_namespace__()
        x = xp.clip(x, self.stops[0], self.stops[1])
        plain = (x - self.centre) / self.width
        return (
            xp.log(xp.hypot(plain, 1.0) + plain)
            + self.pulls[0] * xp.log(x - self.poles[0])
            - self.pulls[1] * xp.log(self.poles[1] - x)
        )

    def unwarp(self, warped: Floats) -> Floats:
        low, high = (np.broadcast_to(edge, warped.shape) for edge in self.edges)
        for _ in range(64):
            middle = (low + high) / 2
            below = self.warp(middle) < warped
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return high

    def holds(self, box: Box) -> bool:
        """Whether the box fits, but for a hair or where values level off anyway."""
        outside = _SIDES * (self.edges - [box.low, box.high])
        hair = np.where(self.pulls > 0, 1e-4, 1e-6) * self.width
        return bool((outside <= hair).all())

    def clear_of_poles(self, x: Floats) -> np.ndarray:
        near = (self.pulls > 0) & (np.abs(x[:, None] - self.poles) < 1e-3 * self.width)
        return np.asarray(~near.any(axis=(1, 2)))


class Chart(NamedTuple):
    """Maps NumPy or JAX states to coordinates in which evenly spaced nodes are whole numbers.

    Without a `spacing`, the coordinates are the states themselves. With `modes` they are those of
    the `real` entries, and then the mode's number.
    """

    domain: Domain
    origin: Floats
    spacing: Floats | None
    modes: Modes | None
    real: Integers

    def __call__(self, x: Any) -> Any:
        xp = x.__array_namespace__()
        if self.spacing is None:
            places = xp.clip(x, self.domain.stops[0], self.domain.stops[1])
        else:
            places = (self.domain.warp(x) - self.origin) / self.spacing
        if self.modes is None:
            return places
        return xp.concat([places[..., self.real], self.modes.number(x)[..., None]], axis=-1)


@dataclass(eq=False)
class StateGrid(ABC):
    """About `side` nodes along each axis of a domain, each with an `inner` feasible action.

    A subclass says how values are carried between the nodes. `places` are chart coordinates.
    """

    game: ContinuousGame
    reach: Box
    side: int

    def __post_init__(self) -> None:
        game, side = self.game, self.side
        self.real, self.steps = (
            np.flatnonzero(~game.states.integer),
            game.horizon or game.period or 1,
        )
        for padding in (0.2, 0.0):
            self.domain = _domain_around(game, self.reach, side, padding)
            first, last = self.domain.warp(self.domain.edges)
            even = self.domain.unwarp(np.linspace(first, last, side)).T[self.real]
            whole = game.states.integer.any()
            self.modes = Modes.of(game.states.between(*self.domain.edges)) if whole else None
            self.axes = self._axes(even)
            self.nodes = self.mesh(self.axes)
            self.inner, found = probes.inner_actions(game, self.nodes)
            self.occurs = can_occur(game, self.nodes)
            if found[self.occurs].all():
                break
        else:
            probes.require_feasible(game, self.nodes[~found & self.occurs], "the reachable state")
        spacing = np.where(game.states.integer, 1, (last - first) / (side - 1))
        self.chart = Chart(self.domain, first, spacing, self.modes, self.real)

    def _axes(self, even: Floats) -> tuple[Floats, ...]:
        return tuple(even)

    def mesh(self, axes: Sequence[Floats]) -> Floats:
        """(B, S): in each mode, all points that these levels of the real entries make."""
        real = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))
        return real if self.modes is None else self.modes.states(real)

    def table(self, actions: Floats) -> Table:
        return self.table_on(self.axes, actions)

    def table_on(self, axes: Sequence[Floats], actions: Floats) -> Table:
        shape = *[-1] * (self.modes is not None), *map(len, axes), actions.shape[-1]
        return Table(tuple(axes), np.ascontiguousarray(actions).reshape(shape), self.modes)

    def actions_of(self, policy: AnyPolicy) -> Floats:
        """At the nodes. In a mode that cannot occur, a policy need have none."""
        actions, x = self.inner.copy(), within_bounds(self.game, self.nodes)
        known = can_occur(self.game, x)
        actions[known] = policy.actions(x[known])
        return actions

    @abstractmethod
    def spline(self, values: Floats) -> Floats:
        """The coefficients of the piecewise polynomial through `values` at the nodes.

        The values may be those of some modes only, and each mode's coefficients lie together.
        """

    @abstractmethod
    def at(self, spline: Floats, places: Floats) -> Floats:
        """The spline's values at `places` (..., S)."""

    @abstractmethod
    def averaging(self, places: Floats, weights: Floats) -> sparse.csr_array:
        """The matrix that takes a spline to its weighted means over `places` (B, K, S)."""

    @abstractmethod
    def _stationary_sum(self, onward: sparse.csr_array, rewards: Floats, guess: Floats) -> Floats:
        """`discounted_sum` in a game without steps."""

    def discounted_sum(self, onward: sparse.csr_array, rewards: Floats, guess: Floats) -> Floats:
        """The values at the nodes that solve `values = rewards + onward @ spline(values)`.

        A horizon takes one backward sweep. A period's first values are the fixed point of that
        sweep, found by Anderson's method (Walker and Ni, SIAM J. Numerical Analysis, 2011).
        """
        if self.steps == 1:
            return self._stationary_sum(onward, rewards, guess)
        earned = rewards.reshape(self.steps, -1)
        values, size = np.empty(earned.shape), earned.shape[1]
        blocks = [onward[t * size : (t + 1) * size] for t in range(self.steps)]
        spline, first = np.zeros((self.steps, onward.shape[1] // self.steps)), guess[:size]
        history: deque[Floats] = deque(maxlen=_MEMORY)
        for _ in range(_SWEEPS):
            spline[0] = self.spline(first)
            for t in reversed(range(self.steps)):
                values[t] = earned[t] + blocks[t] @ spline.ravel()
                spline[t] = self.spline(values[t])
            sizes = np.abs(values[0]) + np.median(np.abs(values[0])) + 1e-300
            if self.game.horizon or not (np.abs(values[0] - first) > 1e-12 * sizes).any():
                break
            history.append(np.array([values[0], values[0] - first]))
            results, errors = np.diff(history, axis=0).transpose(1, 0, 2)
            mix = np.linalg.lstsq((errors / sizes).T, history[-1][1] / sizes, 1e-12)[0]
            first = values[0] - mix @ results
        return values.ravel()

    def interpolated(self, values: Floats, x: Floats) -> Floats:
        """`values` at the nodes, carried to the states `x`."""
        return self.at(self.spline(values), self.chart(x))


def _domain_around(game: ContinuousGame, reach: Box, nodes: int, padding: float) -> Domain:
    """A domain that holds `reach`, and as much padding as the limits and constraints allow.

    It is meant for so many `nodes` along each axis.
    """
    inner = np.array([reach.low, reach.high])
    limits = np.array([game.playing.low, game.playing.high])
    edges = np.clip(inner - _SIDES * padding * reach.width, *limits)
    faces = np.where(np.abs(limits - inner) <= 2 * reach.span, limits, edges)
    poles, pulls = edges - _SIDES * 2e3 * reach.span, np.zeros_like(edges)
    stops = edges - _SIDES * 1e3 * reach.span
    for side, k in np.ndindex(edges.shape):
        face, inward = faces[side, k], _SIDES[side, 0]
        if game.states.integer[k]:
            edges[side, k] = inward * np.floor(inward * face)
            continue
        depths = abs(inner[1 - side, k] - face) * _OCTAVES
        usable, distance, bounded = _approach(game, reach, k, face + inward * depths, depths)
        kept, depth = abs(inner[side, k] - face), abs(edges[side, k] - face)
        if usable < len(depths):
            depth = max(depth, min(depths[max(usable - 1, 0)], max(kept, 1e-3 * depths[0])))
        if distance is not None:
            depth = max(depth, kept / 5, depths[0] * (2e-7 if bounded else probes.EDGE))
            # A spline rings unless neighbouring cells are of like size.
            distance = max(distance, bounded * depths[0] * np.exp(-nodes / 3.5) - depth)
            poles[side, k] = face - inward * distance
            pulls[side, k] = 1 / max(np.log((depths[0] + distance) / (depth + distance)), 2)
            level = bounded and depth < 1e-6 * depths[0]
            stops[side, k] = face + inward * depth * (1 if level else 1e-9)
            stops[side, k] += inward * 4 * np.spacing(abs(face))
        edges[side, k] = face + inward * depth
    return Domain(edges, poles, pulls, stops, game.region.at(0.5), game.region.span)


def _approach(
    game: ContinuousGame, reach: Box, entry: int, places: Floats, depths: Floats
) -> tuple[int, float | None, bool]:
    """Walk towards a face in halving steps, and watch the rewards of a middling action.

    Returns how many of the places are usable, how far beyond the face the rewards' slope blows up
    (None if it does not), and whether the rewards stay bounded all the same.
    """
    x = np.repeat(reach.at(np.array([[1e-8], [0.5], [1 - 1e-8]]))[:, None], len(places), axis=1)
    x[..., entry] = places
    x = x.reshape(-1, game.states.size)
    u, found = probes.inner_actions(game, x)
    rewards = game.step(x, u, np.tile(game.distribution.mean, (len(x), 1)))[0]
    fine = (found & np.isfinite(rewards).all(axis=1)).reshape(3, -1)
    lines = fine[:, 1]
    usable = int(np.cumprod(fine[lines, 1:].all(axis=0)).sum()) + 1 if lines.any() else 0
    if usable < 7:
        return usable, None, True
    rewards = rewards.reshape(3, len(places), -1)[lines, :usable]
    rewards[:, 0] = np.where(fine[lines, :1], rewards[:, 0], rewards[:, 1])
    changes = np.abs(np.diff(rewards, axis=1))
    changes *= changes > 1e-11 * np.abs(rewards).max(axis=1, keepdims=True)
    first = np.maximum(changes[:, :3].max(axis=1, keepdims=True), 1e-100 * changes + 1e-300)
    changes = (changes / first).max(axis=(0, 2))
    slopes = changes / depths[1:usable]
    if slopes[-2:].min() <= 3 * slopes[:3].max():
        return usable, None, True
    steep = int(np.argmax(slopes >= slopes[-1] / 2))
    distance = depths[steep + 1] if steep < len(slopes) - 4 else 0.0
    return usable, distance, bool(changes[-1] < 0.1)


def hull(game: ContinuousGame, *states: Floats) -> Box:
    """The least box within the limits, and within 30 regions, that holds the region and states."""
    region = game.region
    points = np.vstack([region.low, region.high, game.initial, *states])
    low = np.maximum(
        np.nanmin(points, axis=0), np.minimum(region.low, game.initial) - 30 * region.span
    )
    high = np.minimum(
        np.nanmax(points, axis=0), np.maximum(region.high, game.initial) + 30 * region.span
    )
    return region.between(np.maximum(low, game.playing.low), np.minimum(high, game.playing.high))
