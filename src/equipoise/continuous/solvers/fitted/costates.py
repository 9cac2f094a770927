"""Play a rule forward and carry each player's costate back, for the slopes of its Q-values.

The costate is the gradient of a player's value, in which all others react by the rule. So no value
function is fitted, and its error cannot move the answer. One fitted curvature for each player
serves only to size Newton's steps and to cancel most of the noise.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import compiled, rowwise
from equipoise.continuous.control.newton import Expansion
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.training import advanced
from equipoise.continuous.game.fitted_rules import Ridges
from equipoise.core.arrays import Floats


class Visits(NamedTuple):
    """Steps of play. `costates` (P, S) are those of the next state, `after`.

    `gradient` (A,) is that of each action's owner's Q-value. `earned` (P,) is the step's payoff.
    """

    x: Floats
    proposal: Floats
    u: Floats
    noise: Floats
    earned: Floats
    after: Floats
    costates: Floats
    gradient: Floats


class Sweep:
    """For all rules that differ from `template` only in their weights."""

    def __init__(self, payoffs: Payoffs, template: Ridges) -> None:
        self._payoffs, self._game, self._template = payoffs, payoffs.game, template
        self._roles, self._kernel = _roles(payoffs), compiled(self._swept)

    def __call__(
        self, rule: Ridges, curvature: Floats, starts: Floats, noise: Floats, length: int
    ) -> Visits:
        """(T, runs, ...) for `noise` (T, runs, W) in antithetic pairs. `length` steps count."""
        return Visits(
            *map(np.asarray, self._kernel(rule.weights, curvature, starts, noise, length))
        )

    def _swept(self, weights: Any, curvature: Any, starts: Any, noise: Any, length: Any) -> Visits:
        game, payoffs, rule = self._game, self._payoffs, self._template._replace(weights=weights)

        def forward(x: Any, noise: Any, counts: Any) -> tuple[Any, Any]:
            u = game.feasible.project(x, proposal := rule(x), differentiable=False)
            return jnp.where(counts, advanced(game, x, u, noise), x), (x, proposal, u)

        def reactions(x: Any, proposal: Any, pulls: Any) -> Any:
            """(P, S): `pulls` (P, A) through the policy. For many players, its slopes cost less."""
            project = game.feasible.project
            if 2 * len(pulls) < max(len(x), weights.shape[-1]):
                return jax.vmap(jax.vjp(lambda x: project(x, rule(x)), x)[1])(pulls)[0]
            slopes = partial(jax.jvp, project, (x, proposal))
            return pulls @ jax.vmap(slopes)((np.eye(len(x)), rule.slopes(x).T))[1].T

        def backward(
            costates: Any, x: Any, proposal: Any, u: Any, noise: Any, twin: Any, counts: Any
        ) -> Any:
            earned, after = payoffs.function(x, u, noise), advanced(game, x, u, noise)
            luck = curvature @ (after - advanced(game, x, u, twin)) / 2

            def q_values(x: Any, u: Any) -> Any:
                now, later = payoffs.function(x, u, noise), costates @ advanced(game, x, u, noise)
                if game.distribution.random:  # a control variate, since `luck` has the mean 0
                    now = (now + payoffs.function(x, u, twin)) / 2
                    later -= luck @ advanced(game, x, u, jnp.asarray(game.distribution.mean))
                return now + game.discount * later

            by_x, by_u = jax.jacrev(q_values, (0, 1))(x, _off_limits(payoffs, u))
            earlier = jnp.where(counts, by_x + reactions(x, proposal, by_u), 0)
            own = (self._roles * by_u).sum(axis=0)
            return earlier, Visits(x, proposal, u, noise, earned, after, costates, own)

        counts, twins = np.arange(len(noise)) < length, noise[:, np.arange(len(starts)) ^ 1]
        advance, retreat = (
            jax.vmap(forward, (0, 0, None)),
            jax.vmap(backward, (0, 0, 0, 0, 0, 0, None)),
        )
        visited = jax.lax.scan(lambda x, step: advance(x, *step), starts, (noise, counts))[1]
        last, steps = (
            jnp.zeros((len(starts), *curvature.shape[:2])),
            (*visited, noise, twins, counts),
        )
        return jax.lax.scan(lambda later, step: retreat(later, *step), last, steps, reverse=True)[1]


def expansion(payoffs: Payoffs, visits: Visits, curvature: Floats) -> Expansion:
    """The stage game at each visit, to second order: each row is that of the action's owner."""
    game, span = payoffs.game, payoffs.game.feasible.span

    def expand(curvature: Any, x: Any, u: Any, noise: Any, costates: Any) -> tuple[Any, ...]:
        inside = _off_limits(payoffs, u)
        moves = jax.jacfwd(lambda u: advanced(game, x, u, noise))(inside)
        bent = jnp.einsum("sa,ast->at", moves, jnp.tensordot(_roles(payoffs).T, curvature, 1))
        direct = jax.jacfwd(lambda u: _gradient(payoffs, x, u, noise, costates))(inside)
        hessian = direct + game.discount * bent @ moves
        limits = jax.jacfwd(game.feasible.margins, 1)(x, u)
        return hessian * np.outer(span, span), game.feasible.margins(x, u), limits * span

    kernel = game.derived(("stage games", payoffs), lambda: rowwise(expand, shared=1, chunk=256))
    rest = kernel(curvature, visits.x, visits.u, visits.noise, visits.costates)
    return Expansion(visits.gradient * span, *rest)


def overshoots(payoffs: Payoffs, visits: Visits, step: Floats) -> np.ndarray:
    """(B, A): where the Q-value's slope falls far below its linear forecast by the end of a step.

    That shows a singular limit, as of a logarithm, which Newton's step takes for one that binds.
    """

    def turns(x: Any, u: Any, step: Any, noise: Any, costates: Any) -> Any:
        def gradient(u: Any) -> Any:
            return _gradient(payoffs, x, _off_limits(payoffs, u), noise, costates)

        slope, change = jax.jvp(gradient, (u,), (step,))
        surprise = (gradient(u + step) - slope - change) * jnp.sign(step)
        return ~(surprise >= -abs(slope) - abs(change))

    kernel = payoffs.game.derived(("overshoots", payoffs), lambda: rowwise(turns, chunk=256))
    return np.asarray(kernel(visits.x, visits.u, step, visits.noise, visits.costates))


def fitted_curvature(payoffs: Payoffs, visits: Visits, modes: Floats) -> Floats:
    """(P, S, S): the slopes of the costates in the next state, within each of its `modes` (B,)."""
    game = payoffs.game
    span, real = game.region.span, ~game.states.integer
    sizes = np.linalg.norm(visits.costates * span * real, axis=2) @ payoffs.weights
    # Near a singular limit costates are huge, and tell nothing about other places.
    weights = ~game.has_ended(visits.after) / (1 + (sizes / (3 * np.median(sizes) + 1e-300)) ** 4)
    places, index = visits.after * real / span, np.unique(modes, return_inverse=True)[1]
    members = (index == np.arange(index.max() + 1)[:, None]) * weights
    places -= (members @ places / (members.sum(axis=1, keepdims=True) + 1e-300))[index]
    gram = (places.T * weights) @ places
    gram += (1e-6 * gram.trace() + 1e-300) * np.eye(len(gram))
    slopes = np.tensordot(np.linalg.solve(gram, places.T * weights), visits.costates * real, 1)
    slopes = slopes.transpose(1, 2, 0) / span
    return np.asarray(slopes + slopes.mT) / 2


def _gradient(payoffs: Payoffs, x: Any, u: Any, noise: Any, costates: Any) -> Any:
    """(A,): the slope of each action's owner's Q-value, where values are linear."""

    def q_values(u: Any) -> Any:
        onward = costates @ advanced(payoffs.game, x, u, noise)
        return payoffs.function(x, u, noise) + payoffs.game.discount * onward

    return (_roles(payoffs) * jax.jacrev(q_values)(u)).sum(axis=0)


def _roles(payoffs: Payoffs) -> Floats:
    """(P, A): the weight of each payoff in its own actions."""
    return np.asarray(payoffs.controls * payoffs.weights[:, None])


def _off_limits(payoffs: Payoffs, u: Any) -> Any:
    """On its limit a root has no derivative, and one NaN would spoil every player's."""
    box, hair = payoffs.game.action_box, 1e-12 * payoffs.game.feasible.span
    return jnp.clip(u, box.low + hair, box.high - hair)
