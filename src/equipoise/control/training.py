"""Train a network by differentiating simulated play."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from equipoise.arrays import Floats
from equipoise.compiled import compiled, precise
from equipoise.control.payoffs import Payoffs
from equipoise.control.play import horizon
from equipoise.games.continuous import ContinuousGame
from equipoise.games.policies import AnyPolicy, Network
from equipoise.progress import Budget, report

_RUNS = 32
_LONGEST = 400
_TETHER = 3e-3  # the pull on a proposal towards its feasible action; without it gradients die out


class Trainer:
    """Gradient play: each learner follows the gradient of its own return in its own actions.

    With one learner that is gradient ascent. Its compiled step serves every call of `train`.

    Parameters
    ----------
    template
        A network of the size and scale to be trained.
    base
        If given, the network is a change to this policy, whose reactions are differentiated too.
    penalty
        If given, a function of the margins that is paid in each step, in place of the feasible map.
    """

    def __init__(
        self,
        payoffs: Payoffs,
        template: Network,
        base: AnyPolicy | None = None,
        penalty: Callable[[Any], Any] | None = None,
    ) -> None:
        self._payoffs, self._game, self._template = payoffs, payoffs.game, template
        self._base, self._penalty = base, penalty
        self._steps = min(horizon(self._game.discount, 4e-3), _LONGEST)
        self._discounts = self._game.discount ** np.arange(self._steps)
        self._discounts[-1] /= 1 - self._game.discount
        self._adam = optax.scale_by_adam(b2=0.99, eps=1e-12)
        self._update = compiled(self._updated)
        with precise():
            self._unravel = ravel_pytree((template.layers, template.bypass))[1]

    def train(
        self, network: Network, learners: list[int], rates: Floats, seed: int, budget: Budget
    ) -> Network:
        """One step of Adam per rate, on runs from `initial` and from across the region."""
        game, rng = self._game, np.random.default_rng(seed)
        weights = np.diag(self._payoffs.weights)[learners]
        controls = self._payoffs.controls[learners]
        flat = np.concatenate(
            [np.ravel(a) for a in jax.tree.leaves((network.layers, network.bypass))]
        )
        state = optax.ScaleByAdamState(np.zeros((), np.int32), 0 * flat, 0 * flat)
        at_start = _RUNS // 4 if game.chance.random else 1
        for count, rate in enumerate(rates):
            if budget.spent:
                break
            pairs = 2 if game.chance.random else 1
            starts = game.region.at(rng.uniform(1e-3, 1 - 1e-3, (_RUNS // pairs, game.states.size)))
            starts[:at_start] = game.initial
            noise = game.chance.mirrored(rng, self._steps * _RUNS).reshape(self._steps, _RUNS, -1)
            batch = np.repeat(starts, pairs, axis=0), noise
            flat, state = self._update(flat, state, rate, weights, controls, *batch)
            if count % 100 == 0:
                report(f"gradient step {count} of {len(rates)}")
                jax.block_until_ready(flat)
        with precise():
            layers, bypass = jax.tree.map(np.array, self._unravel(flat))
        return network._replace(layers=layers, bypass=bypass)

    def _action(self, flat: Any, free: Any, x: Any) -> tuple[Any, Any]:
        """The action, and how far the proposal lay from it."""
        layers, bypass = self._unravel(flat)
        proposal = self._template._replace(layers=layers, bypass=bypass)(x)
        if self._base is not None:
            proposal = self._base.act(x) + jnp.where(free, proposal, 0)
        u = proposal if self._penalty else self._game.feasible.project(x, proposal, free)
        return u, proposal - jax.lax.stop_gradient(u)

    def _updated(
        self, flat: Any, state: Any, rate: Any, weights: Any, controls: Any, starts: Any, noise: Any
    ) -> tuple[Any, Any]:
        game, free = self._game, controls.any(axis=0)

        def advance(x: Any, nudge: Any, noise: Any) -> tuple[Any, Any]:
            u = self._action(flat, free, x)[0] + nudge
            earned = self._payoffs.function(x, u, noise)
            if self._penalty is not None:
                earned -= self._penalty(game.feasible.margins(x, u))
            return advanced(game, x, u, noise), (x, earned)

        def returns(nudges: Any) -> tuple[Any, Any]:
            step = jax.vmap(advance)
            visited, earned = jax.lax.scan(lambda x, a: step(x, *a), starts, (nudges, noise))[1]
            return weights @ (self._discounts @ earned.sum(axis=1)), visited

        nudges = jnp.zeros((*noise.shape[:2], game.action_box.size))
        slopes, visited = jax.jacrev(returns, has_aux=True)(nudges)
        pull = _finite(jnp.where(controls[:, None, None], slopes, 0)).sum(axis=0)
        act = jax.vmap(self._action, (None, None, 0))
        (_, overshoot), back = jax.vjp(
            lambda p: act(p, free, visited.reshape(-1, starts.shape[1])), flat
        )
        tether = np.repeat(self._discounts, _RUNS)[:, None] * overshoot / self._template.unit**2
        (gradient,) = back((pull.reshape(overshoot.shape), -_TETHER / free.sum() * _finite(tether)))
        gradient = _finite(gradient)
        # A rare huge gradient, from a run near a singularity, must not swamp the others.
        usual = jnp.sqrt(state.nu.sum() / (1 - 0.99 ** jnp.maximum(state.count, 1)))
        gradient *= jnp.where(
            usual > 0, jnp.minimum(1, 4 * usual / (jnp.linalg.norm(gradient) + 1e-300)), 1
        )
        change, state = self._adam.update(gradient, state)
        return flat + rate * change, state


def advanced(game: ContinuousGame, x: Any, u: Any, noise: Any) -> Any:
    """The next state in JAX, kept finite and within its limits, and safe to differentiate."""
    after = game.following(x, u, noise)
    inside = jnp.clip(after, game.states.low, game.states.high)
    after = jnp.where(inside == after, after, inside)
    return _guarded(jnp.where(jnp.isfinite(after), after, x))


def _finite(array: Any) -> Any:
    return jnp.where(jnp.isfinite(array), array, 0)


@jax.custom_vjp
def _guarded(x: Any) -> Any:
    """The identity, but a gradient that is not finite stops here rather than spoil earlier steps."""
    return x


_guarded.defvjp(lambda x: (x, None), lambda _, gradient: (_finite(gradient),))


def schedule(steps: int, first: float) -> Floats:
    """Rates that rise to `first`, and then fall along a cosine to nearly nothing."""
    share = (np.arange(steps) + 0.5) / steps
    return np.asarray(first * np.minimum(share / 0.05, 1) * (1 + np.cos(np.pi * share)) ** 2 / 4)
