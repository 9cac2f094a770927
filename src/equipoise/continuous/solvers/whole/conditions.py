"""The conditions of an equilibrium on whole states, and Newton's step on them.

The unknowns are the values V, and in each state the actions u and the constraints' multipliers y:

    V_i = Q_i(u, V),    dQ_i/du_i = y dc/du_i unless u_i is on a limit,    min(y, -c(u)) = 0.

Limits and constraints that bind are guessed afresh at each step (a primal-dual active set). Actions
and multipliers are eliminated state by state, which leaves one sparse system in the values.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced, rowwise
from equipoise.continuous.control.whole.linear import System, by_rows
from equipoise.continuous.control.whole.model import Model
from equipoise.continuous.control.whole.replies import action_units
from equipoise.continuous.control.whole.stage import Stage, padded
from equipoise.core.arrays import Floats

_INSIDE = 1e-12  # how far, in spans, actions keep from a limit, where a slope may be infinite
_RADIUS, _SHORTEST = 0.5, 0.1  # the longest step of an action, in its units; its least share
_FLAT, _SOFT = 1e-10, 1e-6  # the least curvature, and the give of a constraint, as shares


class Point(NamedTuple):
    """Values (slots,), actions (n, A) and multipliers (n, C); or a change in them."""

    values: Floats
    actions: Floats
    multipliers: Floats

    def plus(self, change: Point) -> Point:
        return Point(*(own + more for own, more in zip(self, change, strict=True)))

    def times(self, factor: float) -> Point:
        return Point(*(factor * own for own in self))


class Anchor(NamedTuple):
    """A point towards which a homotopy draws, and the `stiffness` (n, A) of its pull on actions."""

    point: Point
    stiffness: Floats


class Conditions:
    """The conditions at a point, where an `anchor` may add `pull` times the distance from it.

    Attributes:
        units, value_units: The sizes of the actions (A,), and of a step's payoff for each value.
        curvature: (n, A): how fast each action's slope falls, or more where the step would be too
            long.
        typical, worst: The root mean square and the largest of the residuals, free of units. NaN if
            undefined.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        stage: Stage,
        point: Point,
        before: Conditions | None = None,
        anchor: Anchor | None = None,
        pull: float = 0.0,
    ) -> None:
        self.stage, self.point, self._anchor, self._pull = stage, point, anchor, pull
        space, game, (values, u, y) = stage.space, stage.game, point
        kernel = game.derived(("conditions", stage.model), lambda: _kernel(stage.model))
        ahead = padded(values, 0)[space.targets]
        q, self._chances, margins, *slopes = kernel(space.states, u, ahead, y)
        for own in slopes:  # an action without a slope stays as it is
            np.nan_to_num(own, copy=False, posinf=0, neginf=0)
        slope, self._hessian, self._q_slopes, self._chance_slopes, self._normals = slopes
        self._shortfall, bend = q[space.heads] - values, np.einsum("naa->na", self._hessian)
        if anchor is not None:
            self._shortfall -= pull * (values - anchor.point.values)
            slope = slope - pull * anchor.stiffness * (u - anchor.point.actions)
            bend = bend - pull * anchor.stiffness

        owners, self.units = space.symmetry.owners, action_units(stage, u)
        usual = np.quantile(np.abs(q), 0.75, axis=0) / game.duration.length
        scales = np.abs(q) / game.duration.length + usual + 1e-6 * stage.model.payoffs.scales
        self.value_units, scales = scales[space.heads], scales[:, owners]
        self._radius = _RADIUS * np.maximum(np.abs(u).clip(0, game.action_box.span), self.units)
        self._radius = np.maximum(self._radius, game.feasible.span / 100)
        if before is not None:  # an action that has overshot takes shorter steps for a while
            last = u - before.point.actions
            wanted = np.where(slope * last < 0, np.abs(last) / 2, 2 * before._radius)
            self._radius = wanted.clip(_SHORTEST * self._radius, self._radius)
        least = np.maximum(np.abs(slope) / self._radius, _FLAT * scales / self.units**2)
        self.curvature, self._slope = np.maximum(np.abs(bend), least), slope
        self._convex = bend > least
        wanted = u + slope / self.curvature
        allowed = wanted.clip(*inner_limits(stage))
        self._free, self._to_limit = allowed == wanted, allowed - u

        # How far a unit of each multiplier moves its constraint.
        self._give = np.einsum("nac,na->nc", self._normals**2, 1 / self.curvature)
        foreseen = margins + np.einsum("nac,na->nc", self._normals, self._to_limit)
        self._binds = (y * self._give + foreseen > 0) & (self._give > 0)
        self._margins, unmet = margins, np.minimum(y * self._give, -margins)
        unmet = np.where(self._give > 0, unmet**2 / self._give, 0) / scales.min(axis=1)[:, None]
        squares = np.abs(slope * self._to_limit) / scales
        parts = (self._shortfall / self.value_units) ** 2, np.hstack([squares, unmet])
        self.typical = float(np.sqrt(sum(own.mean() for own in parts)))
        self.worst = float(np.sqrt(np.max([own.max() for own in parts])))

    def at(self, point: Point) -> Conditions:
        """The same conditions after a step to this point."""
        return Conditions(self.stage, point, self, self._anchor, self._pull)

    def moved(self, change: Point) -> Point:
        """The point after a change, cut down to short steps that are feasible."""
        (values, u, y), (low, high) = self.point, inner_limits(self.stage)
        # A limit is neared ever faster, but never jumped to: the slope may turn just before it.
        room = [u - low, high - u]
        down, up = (own * (1 - np.minimum(0.1, own / self.units)) for own in room)
        u = u + change.actions.clip(-np.minimum(down, self._radius), np.minimum(up, self._radius))
        if y.size:
            feasible, found = self.stage.game.feasible(self.stage.space.states, u)
            u = np.where(found[:, None], feasible.clip(low, high), self.point.actions)
        multipliers = np.maximum(y + change.multipliers, 0)
        return Point(values + change.values, self.stage.space.tied(u), multipliers)

    def steps(self, damping: float, accuracy: float, tangent: bool = False) -> list[Point]:
        """Newton's step; and with `tangent`, how the solution moves for one more unit of pull.

        With `damping` it is a step of the length 1 / damping in time, by the implicit Euler rule,
        of the adjustment that Pakes and McGuire's iteration follows in small explicit steps.
        """
        stage, space, (values, u, y) = self.stage, self.stage.space, self.point
        discount, (rows, players), size = stage.game.discount, np.nonzero(space.heads), u.shape[1]
        free, eye, normals = self._free, np.eye(size), self._normals
        firm = np.divide(self._binds, (damping + _SOFT) * self._give, where=self._binds, out=0 * y)
        # A path may pass through stationary points that are no peaks; other steps must climb.
        signs = np.where(self._convex & tangent, -1, 1 + damping)
        local = np.where(eye, (signs * self.curvature)[:, None], -self._hessian)
        local += (normals * firm[:, None]) @ normals.transpose(0, 2, 1)
        local = np.where(free[..., None], local / self.curvature[..., None], eye)
        try:
            inverse = np.linalg.inv(local)
        except np.linalg.LinAlgError:
            inverse = np.linalg.pinv(local)
        response = inverse * (free / self.curvature)[:, None]  # of the actions to their slopes

        targets = space.targets.transpose(0, 2, 1)
        onward = by_rows(discount * self._chances[rows], targets[rows, players], len(values))
        tilts = discount * self._chance_slopes * free[..., None]
        own_targets = targets[:, space.symmetry.owners].reshape(u.size, -1)
        tilt = by_rows(tilts.reshape(u.size, -1), own_targets, len(values))
        effects = self._q_slopes.transpose(0, 2, 1)
        columns = (rows[:, None] * size + np.arange(size)).astype(np.int32)
        felt = by_rows((effects @ response)[rows, players], columns, u.size)
        system = System(space, 1 + damping + self._pull, onward, (felt, tilt))

        def step(shortfall: Floats, slope: Floats, pinned: Any, dual: Floats) -> Point:
            slope = slope - np.einsum("nac,nc->na", normals, dual)
            first = np.einsum("nab,nb->na", inverse, np.where(free, slope / self.curvature, pinned))
            right = shortfall + np.einsum("npa,na->np", effects, first)[rows, players]
            change = system.solve(right, self.value_units, accuracy)
            moves = first + np.einsum("nab,nb->na", response, (tilt @ change).reshape(u.shape))
            return Point(change, moves, dual + firm * np.einsum("nac,na->nc", normals, moves))

        dual = np.where(self._binds, firm * self._margins, -y)
        steps = [step(self._shortfall, self._slope, self._to_limit, dual)]
        if tangent and (anchor := self._anchor) is not None:
            drawn = anchor.stiffness * (anchor.point.actions - u)
            steps.append(step(anchor.point.values - values, drawn, 0, 0 * y))
        return steps


def inner_limits(stage: Stage) -> tuple[Floats, Floats]:
    box, span = stage.game.action_box, stage.game.feasible.span
    inside = np.minimum(_INSIDE * np.maximum(span, 10 * np.abs(box.least)), box.width / 2)
    return box.low + inside, box.high - inside


def _kernel(model: Model) -> Any:
    game, owners = model.game, model.payoffs.controls.argmax(axis=0)

    def conditions(z: Traced, u: Traced, ahead: Traced, y: Traced) -> tuple[Traced, ...]:
        def step(u: Traced) -> tuple[Traced, ...]:
            payoffs, _, chances = model.expected(z, u)
            return payoffs, chances, game.feasible.margins(z, u)

        def slopes(u: Traced) -> tuple[Traced, Any]:
            along = jax.vmap(lambda way: jax.jvp(step, (u,), (way,)), out_axes=(None, 0))
            levels, (payoffs, chances, margins) = along(jnp.eye(len(u)))
            own = (payoffs * model.payoffs.controls.T).sum(axis=1) - margins @ y
            own += game.discount * (chances * ahead.T[owners]).sum(axis=1)
            return own, (own, *levels, payoffs, chances, margins)

        hessian, found = jax.jacfwd(slopes, has_aux=True)(u)
        slope, payoffs, chances, margins, payoff_slopes, chance_slopes, normals = found
        q = payoffs + game.discount * chances @ ahead
        q_slopes = payoff_slopes + game.discount * chance_slopes @ ahead
        return q, chances, margins, slope, hessian, q_slopes, chance_slopes, normals

    return rowwise(conditions, chunk=256)
