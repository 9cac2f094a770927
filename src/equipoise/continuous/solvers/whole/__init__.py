"""Equilibria of games whose states are all whole: which search runs when."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.whole.exchanges import symmetry_of
from equipoise.continuous.control.whole.model import model_of
from equipoise.continuous.control.whole.replies import Replies, action_units
from equipoise.continuous.control.whole.space import Space, space_of
from equipoise.continuous.control.whole.stage import Stage
from equipoise.continuous.game.policies import AnyPolicy
from equipoise.continuous.game.symmetry import Lookup, Symmetry
from equipoise.continuous.solvers.whole.conditions import Conditions, Point, inner_limits
from equipoise.continuous.solvers.whole.iteration import iterate_replies
from equipoise.continuous.solvers.whole.newton import newton
from equipoise.continuous.solvers.whole.path import follow_path
from equipoise.core.arrays import Floats
from equipoise.core.errors import InputError
from equipoise.core.progress import out_of_time

_DAMPING = 0.3  # at first
_PENALTY = 1e4  # a value of so many times the usual is as good as a step
_COARSE = 0.01  # the gain, over a payoff's variation, that the opening replies leave
_BESIDE = 0.05  # the residual, and the share of an action, that sharpening may remove
_RESIDUAL, _REGRET = 1e-3, 0.01  # the goals of Newton's method and of best replies, in tolerances


def whole_rules(
    payoffs: Payoffs, tolerance: float, start: AnyPolicy | None, symmetric: bool
) -> Iterator[Lookup]:
    """Symmetric candidates first, unless the start is not one; then others."""
    model, plain = model_of(payoffs), Symmetry.none(payoffs.controls.argmax(axis=0))
    found = symmetry_of(model) if symmetric else plain
    for symmetry in [plain] if found.trivial else [found, plain]:
        space = space_of(model, symmetry)
        if space is None or not (start is None or _represents(space, start)):
            continue
        for actions in _Search(Stage(space), tolerance, start).candidates():
            yield space.rule(actions)
            if out_of_time():
                return


def _actions_of(space: Space, policy: AnyPolicy) -> Floats:
    """The policy's actions, where it has feasible ones."""
    actions = space.usable.copy()
    try:
        actions = policy.actions(space.states)
    except InputError:
        actions[space.occurs] = policy.actions(space.states[space.occurs])
    actions, found = space.game.feasible(space.states, actions)
    return np.where(found[:, None], actions, space.usable)


def _represents(space: Space, policy: AnyPolicy) -> bool:
    """Whether the policy is about as symmetric as the space, on a sample of states."""
    if space.symmetry.trivial:
        return True
    actions, rng = _actions_of(space, policy), np.random.default_rng(0)
    x = space.box.at(rng.random((4096, space.box.size)))
    x = np.vstack([space.game.initial, x[np.append(space.occurs, False)[space.rows_of(x)[0]]]])
    given = space.game.feasible(x, policy.actions(x))[0]
    return np.allclose(space.rule(actions)(x), given, 0, 1e-3 * action_units(Stage(space), actions))


class _Search:
    def __init__(self, stage: Stage, tolerance: float, start: AnyPolicy | None) -> None:
        self._stage, self._tolerance, self._warm = stage, tolerance, start is not None
        if start is None:
            self._actions, self._values = self._opening()
        else:
            self._actions = stage.space.tied(_actions_of(stage.space, start))
            self._values = stage.evaluate(stage.chain(self._actions))[0]

    def candidates(self) -> Iterator[Floats]:
        """Each is asked for only if the last was refused."""
        model, actions, values = self._stage.model, self._actions, self._values
        sizes = np.abs(values[self._stage.space.slots]) / model.game.duration.length
        usual = np.median(sizes, axis=0) + model.payoffs.scales
        smooth = model.smooth and (sizes < _PENALTY * usual).all()
        if not smooth:
            has_slopes = model.fixed and not model.game.structure.noise_branches
            yield from self._replied(actions, values, sharpens=has_slopes)
            if not has_slopes:
                return
        if (point := self._stationary(actions, values)) is not None:
            yield (actions := self._on_limits(point))
            values = point.values
        if smooth:  # so there was no stationary point, or it was no peak for some player
            yield from self._replied(actions, values)

    def _stationary(self, actions: Floats, values: Floats) -> Point | None:
        stage, goal = self._stage, _RESIDUAL * self._tolerance
        first = self._point(actions, values)
        for damping in [0.0] * self._warm + [_DAMPING]:
            point, found = newton(Conditions(stage, first), goal, damping)
            if found:
                return point
        point, found = follow_path(stage, first, goal)
        return point if found else None

    def _point(self, actions: Floats, values: Floats) -> Point:
        multipliers = np.zeros((len(actions), len(self._stage.game.feasible.scale)))
        return Point(values, actions.clip(*inner_limits(self._stage)), multipliers)

    def _sharpened(self, actions: Floats, values: Floats) -> Iterator[Floats]:
        """The stationary point beside settled replies, if there is one.

        A regret is the square of an error in the action, and rivals' values feel the error itself.
        """
        here, goal = Conditions(self._stage, self._point(actions, values)), self._tolerance
        if _RESIDUAL * goal < here.worst < _BESIDE:
            point, found = newton(here, _RESIDUAL * goal, 0.0)
            if found and np.allclose(point.actions, actions, _BESIDE, _BESIDE * here.units):
                yield self._on_limits(point)

    def _opening(self) -> tuple[Floats, Floats]:
        """Myopic replies to small actions, their values, and the replies in view of those.

        Global searches find the scale of the actions, however wide their box.
        """
        stage, space, least = self._stage, self._stage.space, self._stage.game.action_box.least

        def allowed(u: Floats) -> Floats:
            u, found = stage.game.feasible(space.states, u)
            return space.tied(np.where(found[:, None], u, space.usable))

        def replies(actions: Floats, values: Floats) -> Floats:
            best = actions.copy()
            for i, free in enumerate(stage.controls):
                search = Replies(stage, i, actions, _COARSE * stage.model.payoffs.scales[i])
                found = search.best(actions, values)[0]
                # A payoff that rises without end is held back only by what follows.
                sane = np.abs(found - actions) < search.reach / 100
                best[:, free] = np.where(sane, found, space.usable)[:, free]
            return allowed(best + 1e-3 * (actions - best))

        small = allowed(least + 0.01 * (space.usable - least))
        myopic = replies(small, np.zeros(space.heads.sum()))
        values = stage.evaluate(stage.chain(myopic))[0]
        return replies(myopic, values), values

    def _replied(self, actions: Floats, values: Floats, sharpens: bool = False) -> Iterator[Floats]:
        """Best replies; and if they settled, finer ones, since play may have little at stake."""
        stage, slots = self._stage, self._stage.space.slots
        stakes = np.median(np.abs(values[slots]), axis=0) / stage.game.duration.length
        scales = stage.model.payoffs.scales
        for goals in np.clip(stakes, 1e-2 * scales, scales), 1e-4 * scales:
            goals = _REGRET * self._tolerance * goals
            actions, values, settled = iterate_replies(stage, actions, values, goals)
            if sharpens:
                yield from self._sharpened(actions, values)
            yield actions
            if not settled:
                return

    def _on_limits(self, point: Point) -> Floats:
        """The actions, exactly on the limits that they touch unless that changes a payoff."""
        stage, box, u = self._stage, self._stage.game.action_box, point.actions
        near, x = 1e-9 * action_units(stage, u), stage.space.states
        low, high = inner_limits(stage)
        exact = np.where(u - low < near, box.low, np.where(high - u < near, box.high, u))
        (payoffs, _, chances), (others, _, odds) = (stage.model.at(x, own) for own in (u, exact))
        same = np.isclose(payoffs, others, 0, 1e-5 * stage.model.payoffs.scales).all(axis=1)
        same &= np.isclose(chances, odds, 0, 1e-5).all(axis=1)
        return np.where(same[:, None], exact, u)
