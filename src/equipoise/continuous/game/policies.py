"""Policies of continuous games: a rule proposes an action and the feasible map corrects it.

Rules take NumPy or JAX arrays of states, with any leading axes.
"""

from __future__ import annotations

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from types import ModuleType
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced, rowwise
from equipoise.continuous.game.clock import Clock
from equipoise.continuous.game.embedding import Embedded, is_traced
from equipoise.continuous.game.feasible import FeasibleMap
from equipoise.continuous.game.feedback import Feedback, feedback_of
from equipoise.continuous.game.fitted_rules import Piecewise, Ridges
from equipoise.continuous.game.functions import vector_function
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.layout import Layout
from equipoise.continuous.game.modes import Modes
from equipoise.continuous.game.spaces import Box, numbers
from equipoise.continuous.game.symmetry import Lookup
from equipoise.core.arrays import Floats, frozen, shown
from equipoise.core.errors import InputError

_ROUNDING = 1e-4  # how far past a state limit a reading may lie, as a share of the box


class Affine(NamedTuple):
    """`offset + slopes @ x`."""

    offset: Floats
    slopes: Floats

    @np.errstate(over="ignore", invalid="ignore")
    def __call__(self, x: Traced) -> Traced:
        return self.offset + x @ self.slopes.T


class Switched(NamedTuple):
    """An affine rule for each mode: `offsets` (M, A) plus `slopes` (M, A, R) times real entries."""

    offsets: Floats
    slopes: Floats
    modes: Modes

    @np.errstate(over="ignore", invalid="ignore")
    def __call__(self, x: Traced) -> Traced:
        xp, mode = x.__array_namespace__(), self.modes.number(x).astype(int)
        offsets, slopes = (xp.asarray(own)[mode] for own in (self.offsets, self.slopes))
        return offsets + (slopes * x[..., None, self.modes.real]).sum(axis=-1)


class Table(NamedTuple):
    """Multilinear interpolation of `actions` (n1, ..., nR, A) between the nodes on `axes`.

    With `modes`, the axes are those of the real entries, and `actions` has one more in front.
    """

    axes: tuple[Floats, ...]
    actions: Floats
    modes: Modes | None = None

    @np.errstate(over="ignore", invalid="ignore")  # play that runs away is for the certifier
    def __call__(self, x: Traced) -> Traced:
        xp, shape = x.__array_namespace__(), [len(axis) for axis in self.axes]
        flat = xp.asarray(self.actions.reshape(-1, self.actions.shape[-1]))
        sides: list[list[tuple[Traced, Traced]]] = []
        if self.modes is not None:
            start = self.modes.number(x).astype(int) * math.prod(shape)
            sides, x = [[(start, 1.0)]], x[..., self.modes.real]
        for k, axis in enumerate(map(xp.asarray, self.axes)):
            cell = xp.clip(xp.searchsorted(axis, x[..., k]) - 1, 0, len(axis) - 2)
            share = (x[..., k] - axis[cell]) / (axis[cell + 1] - axis[cell])
            stride = math.prod(shape[k + 1 :])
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

    It sees `(x - centre) / radius` and its output is in `unit`s from `origin`. It also sees, for
    each of the `marks` (2, F), whether that whole entry has that value.
    """

    layers: tuple[tuple[Traced, Traced], ...]
    bypass: Traced
    centre: Floats
    radius: Floats
    origin: Floats
    unit: Floats
    low: Floats
    high: Floats
    marks: Floats | None = None

    def features(self, x: Traced) -> Traced:
        seen = (x - self.centre) / self.radius
        if self.marks is None:
            return seen
        marked = x[..., self.marks[0].astype(int)] == self.marks[1]
        return x.__array_namespace__().concat([seen, 1.0 * marked], axis=-1)

    def __call__(self, x: Traced) -> Traced:
        xp = x.__array_namespace__()
        hidden = seen = self.features(x)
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


AnyRule = (
    Affine
    | Switched
    | Table
    | Network
    | Lookup
    | Ridges
    | Piecewise
    | Padded
    | Callable[[Traced], Traced]
)


def _switched(rule: AnyRule) -> Switched | None:
    """The same rule in this form, if it is affine in each mode."""
    if isinstance(rule, Affine):
        real = np.zeros(rule.slopes.shape[1])
        return Switched(rule.offset[None], rule.slopes[None], Modes(real, real))
    if isinstance(rule, Ridges) and not rule.bends.any():
        origins = rule.modes.states(np.zeros((1, len(rule.modes.real))))
        slopes = np.array([rule.slopes(x)[:, rule.modes.real] for x in origins])
        return Switched(rule(origins), slopes, rule.modes)
    return rule if isinstance(rule, Switched) else None


class AnyPolicy(ABC):
    """A continuous game's policy. Call it with a state for all players' actions.

    It works inside `jax.jit`, `jax.vmap`, `jax.grad` and `jax.export` too, where it computes in
    64 bits and answers in your precision.
    """

    game_kind: ClassVar[str] = "continuous"
    # `act` and `actions` take inner states, of `state_size` entries, which end in any `clock`.
    state_size: int
    clock: Clock | None
    layout: Layout | None = None  # a result's policy has one

    def __call__(self, x: Traced, t: Traced = None) -> Traced:
        """Give all players' actions.

        Args:
            x: A state (S,), or states (B, S).
            t: The step, for a game with a horizon or a period: one for all states, or one for each.

        Returns:
            The actions, (A,) or (B, A).

        Raises:
            InputError: A shape or the step is wrong, or a state has no feasible action.
        """
        traced, size = is_traced(x, t), self.state_size - (self.clock is not None)
        states: Traced = jnp.array(x, ndmin=1) if traced else np.atleast_1d(numbers("the state", x))
        if states.shape[-1] != size:
            raise InputError(
                f"the policy takes a state of the shape ({size},) or states of the "
                f"shape (B, {size}), not {states.shape}"
            )
        states = with_step(self.clock, states, t, jnp if traced else np, "policy(x, t)")
        if traced:
            return self._embedded(states)
        return self.actions(states.reshape(-1, self.state_size)).reshape(*states.shape[:-1], -1)

    @property
    def gains(self) -> Floats | None:
        """(A, S): a linear policy's K in u = offset + K @ x; None for any other policy.

        The sign is plus, so this is minus the K of the regulator's u = -K x. Where that action is
        not feasible, the policy gives a feasible one nearby. With a horizon or a period it is
        (T, A, S), by step. Each whole entry of the state adds an axis after that one, counted
        from its least value in the region, and has the gain 0.
        """
        return self.feedback and self.feedback.gains

    @property
    def offset(self) -> Floats | None:
        """(A,): a linear policy's actions at x = 0, with the leading axes of `gains`; or None."""
        return self.feedback and self.feedback.offset

    @property
    def player_gains(self) -> tuple[Floats, ...] | None:
        """`player_gains[i]` holds the rows of `gains` for player i's own actions; or None."""
        return self.feedback and self.layout and self.layout.by_player(self.feedback.gains, -2)

    @property
    def player_offsets(self) -> tuple[Floats, ...] | None:
        """`player_offsets[i]` holds the entries of `offset` for player i's own actions; or None."""
        return self.feedback and self.layout and self.layout.by_player(self.feedback.offset, -1)

    @cached_property
    def feedback(self) -> Feedback | None:
        return None

    def laid_out(self, layout: Layout) -> Self:
        twin = copy(self)
        vars(twin)["layout"] = layout
        return twin

    @cached_property
    def _embedded(self) -> Embedded:
        return Embedded(self.act, self.state_size)

    @abstractmethod
    def act(self, x: Traced) -> Traced:
        """The action in one state, in JAX."""

    @abstractmethod
    def actions(self, x: Floats) -> Floats:
        """The actions in a batch of states, in NumPy."""


def with_step(clock: Clock | None, x: Traced, t: Traced, xp: ModuleType, call: str) -> Traced:
    """Inner states from the user's states and steps, which were given in this `call`."""
    if clock is None or not clock.timed:
        if t is not None:
            raise InputError("the game has no horizon or period, so there is no step t to give")
        return x if clock is None else xp.concat([x, xp.zeros_like(x[..., :1])], axis=-1)
    if t is None:
        raise InputError(f"the game has a {clock.kind}, so give the step t too: {call}")
    if not is_traced(t):
        t, last = numbers("the step t", t), clock.steps - 1 if clock.kind == "horizon" else np.inf
        if (wrong := (t != t.round()) | (t < 0) | (t > last)).any():
            raise InputError(
                f"the step t must be a whole number from 0{f' to {last}' * (last < np.inf)}, "
                f"not {t[wrong][0]:g}"
            )
    try:
        shape = xp.broadcast_shapes(x.shape[:-1], t.shape)
    except ValueError:
        raise InputError(f"states of the shape {x.shape} do not fit steps of {t.shape}") from None
    steps = xp.broadcast_to(t % clock.steps, shape)[..., None]
    return xp.concat([xp.broadcast_to(x, (*shape, x.shape[-1])), steps], axis=-1)


def _place(clock: Clock | None, x: Floats) -> str:
    if clock is None:
        return shown(x)
    return shown(x[:-1]) + f" at step {x[-1]:.0f}" * clock.timed


@dataclass(frozen=True, eq=False)
class Policy(AnyPolicy):
    """A feedback policy that is feasible by construction.

    A state that lies just outside `limits`, as a sensor's reading may, counts as on them.
    """

    rule: AnyRule
    feasible: FeasibleMap
    state_size: int
    limits: Box | None = None
    clock: Clock | None = None

    def act(self, x: Traced) -> Traced:
        x = self._within_limits(x, jnp)
        return self.feasible.project(x, self.rule(x))

    @cached_property
    def feedback(self) -> Feedback | None:
        rule = _switched(self.rule)
        return rule and feedback_of(*rule, self.clock)

    @cached_property
    def _embedded(self) -> Embedded:
        return Embedded(self._persistent_act, self.state_size)

    def _persistent_act(self, x: Traced) -> Traced:
        """`act`, with the further attempts of `actions`, which solvers need not pay to compile."""
        x = self._within_limits(x, jnp)
        u = self.feasible.project(x, proposal := self.rule(x))
        if not len(self.feasible.scale):
            return u
        proposals = jnp.vstack([proposal, self._last_resorts])
        other, better = self.feasible.rescued(*jax.lax.stop_gradient((x, u, proposals)))
        return jnp.where(better, other, u)

    @property
    def _last_resorts(self) -> Floats:
        """Proposals for a state in which the rule's own leads to no feasible action."""
        return np.outer([0, 1], self.feasible.span / 7)

    def _within_limits(self, x: Traced, xp: ModuleType) -> Traced:
        if self.limits is None:
            return x
        low, high, width = self.limits.low, self.limits.high, self.limits.width
        slack = _ROUNDING * np.where(np.isfinite(width), width, 1 + np.abs(self.limits.least))
        x = xp.where((x < low) & (x >= low - slack), low, x)
        return xp.where((x > high) & (x <= high + slack), high, x)

    def attempt(self, x: Floats) -> tuple[Floats, np.ndarray]:
        """The actions in a batch of states, and which of them are feasible."""
        x = self._within_limits(x, np)
        whole = x[:, self.limits.integer] if self.limits else x[:, :0]
        if (broken := (np.abs(whole - whole.round()) > _ROUNDING).any(axis=1)).any():
            place = _place(self.clock, x[broken.argmax()])
            raise InputError(f"the state {place} has a fraction in a whole (integer) entry")
        u, found = self.feasible(x, self.rule(x))
        for retry in self._last_resorts:
            if not found.all():
                plain = np.broadcast_to(retry, u[~found].shape)
                u[~found], found[~found] = self.feasible(x[~found], plain)
        return u, found

    def actions(self, x: Floats) -> Floats:
        u, found = self.attempt(x)
        if not found.all():
            raise InputError(
                f"no feasible action was found at the state "
                f"{_place(self.clock, x[np.argmin(found)])}: no policy can keep the "
                f"constraints and the state limits there"
            )
        return u

    def __repr__(self) -> str:
        kind = type(self.rule).__name__.lower()
        size = self.state_size - (self.clock is not None)
        return f"Policy({kind}, {size} states, {len(self.feasible.span)} actions)"


@dataclass(frozen=True, eq=False)
class GivenPolicy(AnyPolicy):
    """A user's function of one state, taken as it is, feasible or not."""

    function: Callable[..., Traced]
    state_size: int
    clock: Clock | None = None

    def act(self, x: Traced) -> Traced:
        if self.clock is None:
            return self.function(x)
        step = x[len(x) - 1] % self.clock.steps
        return self.function(x[:-1], step) if self.clock.timed else self.function(x[:-1])

    @cached_property
    def _kernel(self) -> Callable[..., Traced]:
        return rowwise(self.act)

    def actions(self, x: Floats) -> Floats:
        u = self._kernel(x)
        if (bad := ~np.isfinite(u).all(axis=1) & (np.abs(x) < 1e100).all(axis=1)).any():
            raise InputError(
                f"policy returns NaN or infinity at x = {_place(self.clock, x[np.argmax(bad)])}; "
                f"it must give an action in every state that play can reach"
            )
        return np.asarray(u)


@dataclass(frozen=True, eq=False)
class Plan(AnyPolicy):
    """The actions `table[t]` at step t, whatever the state, feasible or not.

    A solver may add its `duals`, which the certifier checks, to spare it a search for its own.
    """

    table: Floats
    state_size: int
    duals: Floats | None = None

    @property
    def clock(self) -> Clock:  # type: ignore[override]
        return Clock("horizon", len(self.table))

    def act(self, x: Traced) -> Traced:
        return jnp.asarray(self.table.view())[x[len(x) - 1].astype(int) % len(self.table)]

    def actions(self, x: Floats) -> Floats:
        return self.table[x[:, -1].astype(int) % len(self.table)]

    def __repr__(self) -> str:
        return "Plan({} steps, {} actions)".format(*self.table.shape)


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

    @property
    def clock(self) -> Clock | None:  # type: ignore[override]
        return self.base.clock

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


def policy_of(game: ContinuousGame, rule: AnyRule) -> Policy:
    """The policy that makes feasible what a rule of the inner state proposes."""
    inner = game.inner
    return Policy(rule, inner.feasible, inner.states.size, inner.states, inner.clock)


def checked_policy(game: ContinuousGame, policy: object) -> AnyPolicy:
    """A solution's policy or a user's function, checked against the game's sizes and its clock."""
    clock, size, actions = game.clock, len(game.state_names), game.action_box.size
    timed, function = clock is not None and clock.timed, policy
    if isinstance(policy, Plan) or (game.horizon and not callable(policy)):
        return _checked_plan(game, policy)
    if isinstance(policy, AnyPolicy):
        own = policy.clock
        given = len(policy.feasible.span) if isinstance(policy, Policy) else actions
        if (policy.state_size - (own is not None), given) != (size, actions):
            raise InputError(
                f"the policy maps {policy.state_size - (own is not None)} states to {given} "
                f"actions, but the game has {size} and {actions}"
            )
        if own == clock:
            return policy
        if own is None or not own.timed:  # a stationary policy serves at every step
            function = lambda x, *_: policy(x)  # noqa: E731
        elif not timed or (own.kind == "horizon" and own.steps < (game.horizon or np.inf)):
            raise InputError(
                f"the policy is for a {own.kind} of {own.steps}, which does not fit this game"
            )
    meaning, point = "all players' actions", [game.initial[:size]]
    if clock is not None and timed and callable(called := function):
        try:
            inspect.signature(called).bind(0, 0)
        except TypeError:
            raise InputError(
                f"the game has a {clock.kind}, so a policy must take the step too: policy(x, t)"
            ) from None
        function, point = lambda x, t: called(x, t.astype(int)), [*point, np.zeros(())]
    checked = vector_function("policy", function, actions, meaning, *point)
    return GivenPolicy(checked, game.inner.states.size, clock)


def _checked_plan(game: ContinuousGame, plan: object) -> Plan:
    table = plan.table if isinstance(plan, Plan) else numbers("a plan, or else a function,", plan)
    if game.horizon is None:
        raise InputError("a plan has a last step, so give the game a horizon")
    shape = game.horizon, game.action_box.size
    if table.shape != shape and not (shape[1] == 1 and table.shape == shape[:1]):
        raise InputError(
            f"a plan has a row for each step and a column for each action, so the shape {shape}, "
            f"not {table.shape}"
        )
    return Plan(frozen(table.reshape(shape)), game.inner.states.size, getattr(plan, "duals", None))
