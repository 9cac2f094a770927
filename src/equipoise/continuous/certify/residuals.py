"""How far play is from the optimality conditions (11) to (18) of Valcarcel Macua et al."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import nnls

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.control.payoffs import Payoffs, payoffs_for
from equipoise.continuous.control.play import play
from equipoise.continuous.control.training import advanced
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import AnyPolicy, checked_policy
from equipoise.core.arrays import Floats
from equipoise.core.concepts import Concept
from equipoise.core.errors import InputError

_POINTS, _RUNS = 32, 32  # states of play, and runs from each
_NEARLY_BINDING = 1e-2  # a limit this near, relative to its scale, gets a multiplier


@dataclass(frozen=True, kw_only=True)
class Residuals:
    """How far play is from the first-order (Pontryagin) conditions of the worst player.

    All but `feasibility` are root mean squares along play, relative to the reward's gradient. The
    costates are the slopes of the policy's own values, estimated by simulation, and the
    constraints' multipliers are fitted by least squares.

    Attributes:
        costate: The error in the costates' backward equation. A player's is not 0 even in a
            closed-loop equilibrium, where the others react.
        stationarity: The slope of the Lagrangian in the player's own actions.
        feasibility: The worst breach of a constraint, in its own units.
        slackness: The multipliers times their constraints' values.
    """

    costate: float
    stationarity: float
    feasibility: float
    slackness: float


def residuals(game: ContinuousGame, policy: object, concept: Concept) -> Residuals:
    """Measure how far a policy is from the first-order conditions of a continuous game.

    This is a diagnostic. Only `certify` says whether a policy is an equilibrium.

    Args:
        game: A `ContinuousGame`.
        policy: In any form that `certify` takes.
        concept: `Nash()` for the players' conditions, or `PotentialOptimum()` for the potential's.

    Returns:
        The errors `costate`, `stationarity`, `feasibility` and `slackness`.

    Raises:
        InputError: The policy does not fit, or a `Lottery`'s chances move with the state or
            actions.

    Examples:
        >>> idle = eq.residuals(eq.games.duopoly(), lambda x: 0 * x, eq.Nash())
        >>> idle.stationarity > 0.1, idle.feasibility
        (True, 0.0)
    """
    checked, payoffs = checked_policy(game, policy), payoffs_for(game, concept)
    game = game.inner
    if game.structure.chances_move:
        raise InputError("the first-order conditions do not cover a Lottery whose chances move")
    steps = min(game.duration.steps_until(1e-4), 500)
    visited = [s.states for s in play(game, checked, np.tile(game.initial, (_POINTS, 1)), steps, 0)]
    weights = np.cumsum(game.discount ** np.arange(len(visited)))
    times = np.searchsorted(weights, (np.arange(_POINTS) + 0.5) / _POINTS * weights[-1])
    x = np.array(visited)[times, np.arange(_POINTS)]
    x[game.has_ended(x)] = game.initial
    u, runs = checked.actions(x), _RUNS if game.distribution.random else 2
    noise = game.distribution.antithetic(np.random.default_rng(0), steps * _POINTS * runs)
    noise = noise.reshape(steps, _POINTS * runs, -1)
    kernel = rowwise(lambda *row: _slopes(payoffs, checked, *row), chunk=_POINTS * 2)
    each = kernel(np.repeat(x, runs, axis=0), np.repeat(u, runs, axis=0), noise.swapaxes(0, 1))
    now, total, reaction, by_x, by_u = (
        a.reshape(_POINTS, runs, *a.shape[1:]).mean(axis=1) for a in each
    )

    span, excess = game.feasible.span, game.feasible.excess(x, u)
    width = game.region.span * ~game.states.integer
    near = excess > -_NEARLY_BINDING * np.concatenate([game.feasible.scale, span, span])
    sizes = np.full((len(payoffs), _POINTS, 3), np.nan)
    for player, k in np.ndindex(sizes.shape[:2]):
        own, binding = payoffs.controls[player], near[k] & np.isfinite(by_u[k]).all(axis=1)
        wanted, normals = (total[k, player] * span)[own], (by_u[k][binding] * span)[:, own].T
        if np.isfinite(wanted).all():
            duals = nnls(normals, wanted)[0] if binding.any() else np.zeros(0)
            drift = (duals @ by_x[k][binding] + total[k, player] @ reaction[k]) * width
            errors = drift, wanted - normals @ duals, duals @ excess[k][binding]
            scale = np.linalg.norm((now[k, player] * span)[own]) + 0.01 * payoffs.scales[player]
            sizes[player, k] = [np.linalg.norm(error) / scale for error in errors]
    costate, stationarity, slackness = np.sqrt(np.nanmean(sizes**2, axis=1)).max(axis=0).tolist()
    return Residuals(
        costate=costate,
        stationarity=stationarity,
        feasibility=float(np.nanmax(excess, initial=0)),
        slackness=slackness,
    )


def _slopes(payoffs: Payoffs, policy: AnyPolicy, x: Any, u: Any, noise: Floats) -> Any:
    """The slopes in the first action of the first payoffs and of one run's returns; those of the
    policy in the state; and those of the constraints and the box in both."""
    game = payoffs.game

    def returns(first: Any) -> Any:
        def step(x: Any, noise: Any) -> tuple[Any, Any]:
            u = policy.act(x)
            return advanced(game, x, u, noise), payoffs.function(x, u, noise)

        later = jax.lax.scan(step, advanced(game, x, first, noise[0]), noise[1:])[1]
        now = payoffs.function(x, first, noise[0])
        return now, now + game.discount ** np.arange(1, len(noise)) @ later

    def limits(x: Any, u: Any) -> Any:
        return jnp.concatenate([game.feasible.margins(x, u), -u, u])

    return *jax.jacrev(returns)(u), jax.jacfwd(policy.act)(x), *jax.jacfwd(limits, (0, 1))(x, u)
