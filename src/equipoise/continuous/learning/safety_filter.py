"""The constraints that a learner keeps: those it was given, and those it fitted to `info`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import compiled
from equipoise.continuous.game.clock import Clock
from equipoise.continuous.game.feasible import FeasibleMap, feasible_map
from equipoise.continuous.game.functions import vector_function
from equipoise.continuous.game.layout import Layout
from equipoise.continuous.game.policies import AnyRule, Policy
from equipoise.continuous.game.probes import spread_over
from equipoise.continuous.game.spaces import Box
from equipoise.continuous.learning.flattened import FlatEnvironment, Samples
from equipoise.continuous.learning.regression import Regression, fit
from equipoise.core.arrays import Floats
from equipoise.learning.learner import Constraints


class _Settings(NamedTuple):
    probes: int = 256  # points at which the form of the constraints is examined
    reserves: tuple[float, float] = 1e-4, 0.01  # of the room, in a trial and in exploration
    edge: float = 1e-4  # of each action's range; logarithms need both
    roundings: int = 32  # the least margin, in rounding errors of the environment
    margin: float = 1.5  # of a fitted constraint, in its largest errors
    growth: float = 1.5  # of the samples, between two fits in one round


_SETTINGS = _Settings()


class SafetyFilter:
    """Turns proposals into feasible actions.

    Attributes:
        action_range: A finite box of the actions worth trying.
        feasible: The map onto all constraints. It is replaced only when samples contradict it.
        fitted_to: How many samples the fitted constraints rest on.
    """

    def __init__(self, env: FlatEnvironment, known: Constraints | None) -> None:
        self.env = env
        self._box = Box(env.action_low, env.action_high)
        self.anchor = self._box.least
        self.action_range = _finite(self._box.low, self._box.high, self.anchor)
        self.known = None
        if known is not None:
            point, known = (env.first_state, self.anchor), of_timed_states(known, env)
            self.known = vector_function("constraints", known, None, "an array", *point)
            self._known = compiled(self.known)
        self._fitted: tuple[Regression, Floats] | None = None
        self.fitted_to = 0
        self._rebuild()

    @property
    def refit_is_due(self) -> bool:
        needed = max(2 * len(self.env.input_low), _SETTINGS.growth * self.fitted_to)
        return self.env.box.steps >= needed

    def policy(self, rule: AnyRule) -> Policy:
        env = self.env
        whole = (np.arange(len(env.state)) >= env.observed_size) | (env.modes is not None)
        clock = None if env.horizon is None else Clock("horizon", env.horizon)
        return Policy(
            rule, self.feasible, len(whole), Box(env.state_low, env.state_high, whole), clock
        )

    def laid_out(self, policy: Policy) -> Policy:
        """For a result. Where a state has no limit, its region ends at the farthest sample."""
        env, size = self.env, self.env.observed_size
        seen = env.first_state[None] if env.samples is None else env.samples.states
        ends = (env.state_low, seen.min(axis=0)), (env.state_high, seen.max(axis=0))
        low, high = (np.where(np.isfinite(limit), limit, end)[:size] for limit, end in ends)
        region = Box(np.minimum(low, high), high, env.modes is not None)
        actions = dict(zip(env.box.players, env.sizes, strict=True))
        return policy.laid_out(Layout.unnamed(actions, size, region))

    def projected(self, x: Floats, proposals: Floats) -> Floats:
        """As a policy would play them, with any leading axes."""
        if not len(self.feasible.scale):
            return proposals.clip(self._box.low, self._box.high)
        rows = (own.reshape(-1, own.shape[-1]) for own in (x, proposals))
        return self.feasible(*rows)[0].reshape(proposals.shape)

    def safe(self, state: Floats, proposal: Floats, exploring: bool = True) -> Floats | None:
        """An action that stays feasible when it is rounded; None if the state has none."""
        action, kept = map(
            np.asarray, self._careful(state, proposal, _SETTINGS.reserves[exploring])
        )
        if kept:
            return action
        actions, found = self.feasible(np.tile(state, (2, 1)), np.array([proposal, self.anchor]))
        if found.any():
            return np.asarray(actions[found.argmax()])
        # A fitted constraint may be wrong, and only a step can put it right.
        return action if (self.known_values(state, action) <= 0).all() else None

    def known_values(self, state: Floats, action: Floats) -> Floats:
        return np.zeros(0) if self.known is None else np.asarray(self._known(state, action))

    def update(self, samples: Samples | None) -> None:
        """Fit `info["constraints"]`, unless the known constraints or the last fit explain it."""
        if samples is None or not samples.constraints.size:
            return
        if self.known is not None and not samples.broken.any():
            return
        _, distinct = np.unique(samples.constraints, axis=1, return_index=True)
        inputs, limits = samples.inputs, samples.constraints[:, np.sort(distinct)]
        if self._fitted is not None and len(self._fitted[1]) == len(distinct):
            regression, margin = self._fitted
            if (_errors(regression, inputs, limits) <= margin).all():
                return
        regression = fit(inputs, limits, np.random.default_rng(0))
        rounding = _SETTINGS.roundings * max(self.env.precision, 1e-9) * abs(limits).max(axis=0)
        errors = _errors(regression, inputs, limits)
        self._fitted = regression, _SETTINGS.margin * errors + rounding
        self.fitted_to = len(inputs)
        self._rebuild()

    def _rebuild(self) -> None:
        env, known, fitted, anchor = self.env, self.known, self._fitted, self.anchor

        def margins(x: Any, u: Any) -> Any:
            parts = [jnp.zeros(0) if known is None else known(x, u)]
            if fitted is not None:
                regression, margin = fitted
                at_anchor, at_action = (
                    regression(jnp.concatenate([x, action])) + margin for action in (anchor, u)
                )
                # The margin must not forbid doing nothing, as at a flat battery.
                parts.append(at_action - jnp.where(at_anchor < 2 * margin, at_anchor.clip(0), 0))
            return jnp.concatenate(parts)

        region = _finite(env.state_low, env.state_high, env.first_state)
        states = spread_over(region, _SETTINGS.probes)
        actions = spread_over(self.action_range, _SETTINGS.probes, seed=1)
        span = self.action_range.span
        self.feasible = feasible_map(margins, self._box, span, states, actions)
        self._careful = _careful(self.feasible, anchor, _SETTINGS.roundings * env.precision)


def of_timed_states(function: Callable[..., Any], env: FlatEnvironment) -> Callable[..., Any]:
    """A user's function, for states that end in the step. A parameter `t` gets that."""
    if (horizon := env.horizon) is None:
        return function
    timed = "t" in inspect.signature(function).parameters

    def call(x: Any, *rest: Any) -> Any:
        step = jnp.clip(jnp.round(x[-1]), 0, horizon - 1).astype(int)
        return function(x[:-1], *rest, **({"t": step} if timed else {}))

    return call


def _careful(feasible: FeasibleMap, anchor: Floats, rounding: float) -> Callable[..., Any]:
    """A map that keeps a little inside the limits, and says whether its action is feasible."""

    edge = _SETTINGS.edge * np.minimum(feasible.span, feasible.box.width)
    inner = Box(feasible.box.low + edge, feasible.box.high - edge)

    def correct(x: Any, proposal: Any, share: Any) -> Any:
        def tightened(x: Any, u: Any) -> Any:
            room = jnp.nan_to_num(-feasible.margins(x, jnp.asarray(anchor)), posinf=0)
            return feasible.margins(x, u) + jnp.maximum(share * room, rounding * feasible.scale)

        u = replace(feasible, margins=tightened, box=inner).project(x, proposal)
        return u, (feasible.margins(x, u) <= 0).all() & jnp.isfinite(u).all()

    return compiled(correct)


def _errors(regression: Regression, inputs: Floats, limits: Floats) -> Floats:
    """Each constraint's largest error in the half of the samples nearest to its limit."""
    near = np.abs(limits) <= np.median(np.abs(limits), axis=0)
    return np.asarray((np.abs(limits - regression(inputs)) * near).max(axis=0))


def _finite(low: Floats, high: Floats, centre: Floats) -> Box:
    reach = np.maximum(np.abs(centre), 1)
    return Box(
        np.where(np.isfinite(low), low, centre - reach),
        np.where(np.isfinite(high), high, centre + reach),
    )
