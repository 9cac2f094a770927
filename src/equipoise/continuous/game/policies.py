"""Policies of continuous games: a rule proposes an action and the feasible map corrects it.

Rules take NumPy or JAX arrays of states, with any leading axes.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced, rowwise
from equipoise.continuous.game.embedding import Embedded, is_traced
from equipoise.continuous.game.feasible import FeasibleMap
from equipoise.continuous.game.functions import vector_function
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box, numbers
from equipoise.core.arrays import Floats, shown
from equipoise.core.errors import InputError

_ROUNDING = 1e-4  # how far past a state limit a reading may lie, as a share of the box


class Affine(NamedTuple):
    """`offset + slopes @ x`."""

    offset: Floats
    slopes: Floats

    @np.errstate(over="ignore", invalid="ignore")
    def __call__(self, x: Traced) -> Traced:
        return self.offset + x @ self.slopes.T


class Table(NamedTuple):
    """Multilinear interpolation of `actions` (n1, ..., nS, A) between the nodes on `axes`."""

    axes: tuple[Floats, ...]
    actions: Floats

    @np.errstate(over="ignore", invalid="ignore")  # play that runs away is for the certifier
    def __call__(self, x: Traced) -> Traced:
        xp = x.__array_namespace__()
        flat = xp.asarray(self.actions.reshape(-1, self.actions.shape[-1]))
        sides = []
        for k, axis in enumerate(map(xp.asarray, self.axes)):
            cell = xp.clip(xp.searchsorted(axis, x[..., k]) - 1, 0, len(axis) - 2)
            share = (x[..., k] - axis[cell]) / (axis[cell + 1] - axis[cell])
            stride = int(np.prod(self.actions.shape[k + 1 : -1]))
            sides.append([(cell * stride, 1 - share), ((cell + 1) * stride, share)])
        # Changes are summed, so that an action that is the same at all corners stays exact.
        total = first = xp.take(flat, sum(side[0][0] for side in sides), axis=0)
        for corner in list(product(*sides))[1:]:
            index, weight = corner[0]
            for offset, share in corner[1:]:
                index, weight = index + offset, weight * share
            total = total + weight[..., None] * (xp.take(flat, index, axis=0) - first)
        for k in range(len(self.axes)):  # so does an action that repeats a state, such as a price
            entry = x[..., k, None]
            total = xp.where(abs(total - entry) <= 1e-14 * (abs(entry) + abs(first)), entry, total)
        return total


class Network(NamedTuple):
    """A tanh network with a linear bypass, whose output bends softly into [low, high].

    It sees `(x - centre) / radius` and its output is in `unit`s from `origin`.
    """

    layers: tuple[tuple[Traced, Traced], ...]
    bypass: Traced
    centre: Floats
    radius: Floats
    origin: Floats
    unit: Floats
    low: Floats
    high: Floats

    def __call__(self, x: Traced) -> Traced:
        xp = x.__array_namespace__()
        hidden = seen = (x - self.centre) / self.radius
        for weights, bias in self.layers[:-1]:
            hidden = xp.tanh(hidden @ weights + bias)
        output = hidden @ self.layers[-1][0] + self.layers[-1][1] + seen @ self.bypass
        u = self.origin + self.unit * output
        for limit, side in ((self.low, 1), (self.high, -1)):
            if (finite := np.isfinite(limit)).any():
                past = side * (np.where(finite, limit, 0) - u) / self.unit
                u = u + side * finite * self.unit * (past + xp.sqrt(past**2 + 0.002)) / 2
        return u


class Padded(NamedTuple):
    """A rule for states with one more entry, which is held at 1."""

    rule: AnyRule

    def __call__(self, x: Traced) -> Traced:
        xp = x.__array_namespace__()
        return self.rule(xp.concat([x, xp.ones_like(x[..., :1])], axis=-1))


AnyRule = Affine | Table | Network | Padded | Callable[[Traced], Traced]


class AnyPolicy(ABC):
    """Call it with a state (S,) or states (B, S) for actions (A,) or (B, A).

    It also works on traced states inside a JAX function, of any precision.
    """

    state_size: int

    def __call__(self, x: Traced) -> Traced:
        traced = is_traced(x)
        states: Traced = jnp.array(x, ndmin=1) if traced else np.atleast_1d(numbers("the state", x))
        if states.shape[-1] != self.state_size:
            raise InputError(
                f"the policy takes a state of the shape ({self.state_size},) or states of the "
                f"shape (B, {self.state_size}), not {states.shape}"
            )
        if traced:
            return self._embedded(states)
        return self.actions(states.reshape(-1, self.state_size)).reshape(*states.shape[:-1], -1)

    @cached_property
    def _embedded(self) -> Embedded:
        return Embedded(self.act, self.state_size)

    @abstractmethod
    def act(self, x: Traced) -> Traced:
        """The action in one state, in JAX."""

    @abstractmethod
    def actions(self, x: Floats) -> Floats:
        """The actions in a batch of states, in NumPy."""


@dataclass(frozen=True, eq=False)
class Policy(AnyPolicy):
    """A feedback policy that is feasible by construction.

    A state that lies just outside `limits`, as a sensor's reading may, counts as on them.
    """

    rule: AnyRule
    feasible: FeasibleMap
    state_size: int
    limits: Box | None = None

    def act(self, x: Traced) -> Traced:
        x = self._within_limits(x, jnp)
        return self.feasible.project(x, self.rule(x))

    def _within_limits(self, x: Traced, xp: ModuleType) -> Traced:
        if self.limits is None:
            return x
        low, high, width = self.limits.low, self.limits.high, self.limits.width
        slack = _ROUNDING * np.where(np.isfinite(width), width, 1 + np.abs(self.limits.least))
        x = xp.where((x < low) & (x >= low - slack), low, x)
        return xp.where((x > high) & (x <= high + slack), high, x)

    def actions(self, x: Floats) -> Floats:
        x = self._within_limits(x, np)
        u, found = self.feasible(x, self.rule(x))
        for retry in (0, self.feasible.span / 7):
            if not found.all():
                plain = np.broadcast_to(retry, u[~found].shape)
                u[~found], found[~found] = self.feasible(x[~found], plain)
        if not found.all():
            raise InputError(
                f"no feasible action was found at the state {shown(x[np.argmin(found)])}: "
                f"no policy can keep the constraints and the state limits there"
            )
        return u

    def __repr__(self) -> str:
        kind = type(self.rule).__name__.lower()
        return f"Policy({kind}, {self.state_size} states, {len(self.feasible.span)} actions)"


@dataclass(frozen=True, eq=False)
class GivenPolicy(AnyPolicy):
    """A user's function of one state, taken as it is, feasible or not."""

    function: Callable[[Traced], Traced]
    state_size: int

    def act(self, x: Traced) -> Traced:
        return self.function(x)

    @cached_property
    def _kernel(self) -> Callable[..., Traced]:
        return rowwise(self.act)

    def actions(self, x: Floats) -> Floats:
        u = self._kernel(x)
        if (bad := ~np.isfinite(u).all(axis=1) & (np.abs(x) < 1e100).all(axis=1)).any():
            raise InputError(
                f"policy returns NaN or infinity at x = {shown(x[np.argmax(bad)])}; "
                f"it must give an action in every state that play can reach"
            )
        return np.asarray(u)


@dataclass(frozen=True, eq=False)
class Deviation(AnyPolicy):
    """Play in which the `free` actions are `keep` times those of `base`, plus `change(x)`.

    They depart only as far as is feasible. It returns all players' actions.
    """

    base: AnyPolicy
    change: AnyRule
    free: np.ndarray
    feasible: FeasibleMap
    keep: Floats | float = 1.0

    @property
    def state_size(self) -> int:  # type: ignore[override]
        return self.base.state_size

    def act(self, x: Traced) -> Traced:
        held = self.base.act(x)
        proposal = jnp.where(self.free, self.keep * held + self.change(x), held)
        return self.feasible.project(x, proposal, self.free)

    def actions(self, x: Floats) -> Floats:
        kept = self.base.actions(x)
        u, found = self.feasible(
            x, np.where(self.free, self.keep * kept + self.change(x), kept), self.free
        )
        return np.where(found[:, None], u, kept)


def checked_policy(game: ContinuousGame, policy: object) -> AnyPolicy:
    """A solution's policy or a user's function, checked against the game's sizes."""
    sizes = game.states.size, game.action_box.size
    if isinstance(policy, Policy) and (policy.state_size, len(policy.feasible.span)) != sizes:
        raise InputError(
            f"the policy maps {policy.state_size} states to {len(policy.feasible.span)} actions, "
            f"but the game has {sizes[0]} and {sizes[1]}"
        )
    if isinstance(policy, AnyPolicy):
        return policy
    meaning = "all players' actions"
    return GivenPolicy(vector_function("policy", policy, sizes[1], meaning, game.initial), sizes[0])
