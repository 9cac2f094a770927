"""Train a network by backpropagation through simulated play, with Adam (Kingma and Ba, 2015)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from equipoise.continuous.compiled import compiled, precise
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.modes import occurring
from equipoise.continuous.game.policies import AnyPolicy, Network
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time, report


class _Settings(NamedTuple):
    runs: int = 32  # in a batch
    longest: int = 400  # steps of a run
    tether: float = 3e-3  # pulls a proposal to its feasible action, or gradients would die out


_SETTINGS = _Settings()


class Trainer:
    """Gradient play: each learner follows the gradient of its own return in its own actions.

    With one learner that is gradient ascent. Its compiled step serves every call of `train`.

    Args:
        template: A network of the size and scale to be trained.
        base: If given, the network is a change to this policy, whose reactions are differentiated
            too.
        penalty: If given, a function of the margins that is paid in each step, in place of the
            feasible map.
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
        self._steps = min(self._game.duration.steps_until(4e-3), _SETTINGS.longest)
        self._discounts = self._game.duration.for_good(self._game.discount, self._steps)
        self._adam = optax.scale_by_adam(b2=0.99, eps=1e-12)
        self._update = compiled(self._updated)
        with precise():
            self._unravel = ravel_pytree((template.layers, template.bypass))[1]

    def train(
        self,
        network: Network,
        learners: list[int],
        rates: Floats,
        seed: int,
        affine: bool = False,
        keep: float = 1.0,
        movable: np.ndarray | bool = True,
    ) -> Network:
        """One step of Adam per rate. With `affine`, only the bypass and the output's bias learn.

        The learners' `movable` actions are the network's plus `keep` times those of the base.
        """
        rng, (flat, is_affine) = np.random.default_rng(seed), _flattened(network)
        state = optax.ScaleByAdamState(np.zeros((), np.int32), 0 * flat, 0 * flat)
        for count, rate in enumerate(rates):
            if out_of_time():
                break
            shares = rate * (is_affine | (not affine))
            problem = self._problem(learners, movable, rng)
            jax.block_until_ready(flat)  # or the budget would see only queued work
            flat, state = self._update(flat, state, shares, keep, *problem)
            if count % 100 == 0:
                report(f"gradient step {count} of {len(rates)}")
        return self._network(flat)

    def _problem(
        self, learners: list[int], movable: np.ndarray | bool, rng: np.random.Generator
    ) -> tuple[Any, ...]:
        """Whose returns count, and a batch of runs from `initial` and from across the region."""
        game, runs = self._game, _SETTINGS.runs
        pairs, at_start = (2, runs // 4) if game.distribution.random else (1, runs // 8)
        # Some starts lie on the region's faces, which a uniform draw would hardly ever visit.
        shares = rng.uniform(-0.05, 1.05, (runs // pairs, game.states.size))
        starts = occurring(game, game.region.at(np.clip(shares, 1e-3, 1 - 1e-3)))
        starts[:at_start] = game.initial
        noise = game.distribution.antithetic(rng, self._steps * runs)
        roles = np.diag(self._payoffs.weights)[learners], self._payoffs.controls[learners] & movable
        return *roles, np.repeat(starts, pairs, axis=0), noise.reshape(self._steps, runs, -1)

    def _network(self, flat: Any) -> Network:
        with precise():
            layers, bypass = jax.tree.map(np.array, self._unravel(flat))
        return self._template._replace(layers=layers, bypass=bypass)

    def _action(self, parameters: Any, keep: Any, free: Any, x: Any) -> tuple[Any, Any]:
        """The action, and how far the proposal lay from it."""
        proposal = self._template._replace(layers=parameters[0], bypass=parameters[1])(x)
        if self._base is not None:
            held = self._base.act(x)
            proposal = jnp.where(free, keep * held + proposal, held)
        u = proposal if self._penalty else self._game.feasible.project(x, proposal, free)
        return u, proposal - jax.lax.stop_gradient(u)

    def _world(self, x: Any, u: Any, noise: Any) -> tuple[Any, Any, Any]:
        """The payoffs, the next state, and the logarithm of the chance of a lottery's outcome."""
        game, earned = self._game, self._payoffs.function(x, u, noise)
        if self._penalty is not None:
            earned -= self._penalty(self._game.feasible.margins(x, u))
        score = game.stationary.score(x, u, noise) if game.structure.chances_move else 0.0
        return earned, advanced(game, x, u, noise), score

    def _gradient(
        self, parameters: Any, keep: Any, weights: Any, controls: Any, starts: Any, noise: Any
    ) -> Any:
        """Play forward, then carry each learner's costate back, working each step out afresh.

        That keeps a step's arrays in the cache, and lets every learner pull only its own actions.
        Chances that move count by their likelihood ratio, times the return that follows.
        """
        free = self._base is None or controls.any(axis=0)
        box, hair = self._game.action_box, 1e-12 * self._game.feasible.span
        tether = _SETTINGS.tether / controls.sum() / self._template.unit**2
        world = jax.vmap(self._world)

        def act(parameters: Any, x: Any) -> tuple[Any, Any]:
            return jax.vmap(lambda x: self._action(parameters, keep, free, x))(x)

        def forward(x: Any, noise: Any) -> tuple[Any, Any]:
            return world(x, act(parameters, x)[0], noise)[1], x

        def backward(carry: tuple[Any, ...], step: tuple[Any, ...]) -> tuple[Any, None]:
            (costates, total, later), (x, noise, discount, emphasis) = carry, step
            (u, overshoot), through_policy = jax.vjp(act, parameters, x)
            # On its limit another's root has no derivative, and one NaN would spoil them all.
            u = jnp.where(free, u, jnp.clip(u, box.low + hair, box.high - hair))
            (earned, *_), through_world = jax.vjp(lambda x, u: world(x, u, noise), x, u)
            values = jnp.repeat(discount * weights[:, None], len(x), axis=1)
            lead = later - (later.sum(axis=1, keepdims=True) - later) / (len(x) - 1)
            by_x, by_u = map(_finite, jax.vmap(through_world)((values, costates, lead)))
            later += _finite((values * earned).sum(axis=2))
            own = jnp.where(controls[:, None], by_u, 0).sum(axis=0)
            restraint = -discount * tether * _finite(overshoot)
            change = through_policy((emphasis * own, emphasis * restraint))[0]
            reaction = jax.vmap(lambda pull: through_policy((pull, 0 * restraint))[1])(by_u)
            return (by_x + _finite(reaction), jax.tree.map(jnp.add, total, change), later), None

        # Play soon leaves most of the region, so the first step counts extra.
        emphases = 1 + (np.arange(self._steps) == 0) * 0.3 * self._game.duration.length
        visited = jax.lax.scan(forward, starts, noise)[1]
        costates = jnp.zeros((len(weights), *starts.shape))
        end = costates, jax.tree.map(jnp.zeros_like, parameters), costates[..., 0]
        steps = visited, noise, self._discounts, emphases
        return jax.lax.scan(backward, end, steps, reverse=True)[0][1]

    def _updated(self, flat: Any, state: Any, rate: Any, *problem: Any) -> tuple[Any, Any]:
        gradient = _finite(ravel_pytree(self._gradient(self._unravel(flat), *problem))[0])
        # A rare huge gradient, from a run near a singularity, must not swamp the others.
        usual = jnp.sqrt(state.nu.sum() / (1 - 0.99 ** jnp.maximum(state.count, 1)))
        kept = jnp.minimum(1, 4 * usual / (jnp.linalg.norm(gradient) + 1e-300))
        gradient *= jnp.where(usual > 0, kept, 1)
        change, state = self._adam.update(gradient, state)
        return flat + rate * change, state


def _flattened(network: Network) -> tuple[Floats, np.ndarray]:
    """The weights as one vector, and which of them make the affine part."""
    leaves = jax.tree.leaves((network.layers, network.bypass))
    flat = np.concatenate([leaf.ravel() for leaf in leaves])
    return flat, np.arange(len(flat)) >= sum(leaf.size for leaf in leaves[:-2])


def advanced(game: ContinuousGame, x: Any, u: Any, noise: Any) -> Any:
    """The next state in JAX, kept finite and within its limits."""
    after = game.transition(x, u, noise)
    inside = jnp.clip(after, game.states.low, game.states.high)
    after = jnp.where(inside == after, after, inside)
    return jnp.where(jnp.isfinite(after), after, x)


def _finite(array: Any) -> Any:
    return jnp.where(jnp.isfinite(array), array, 0)


def schedule(steps: int, first: float) -> Floats:
    """Rates that rise to `first`, and then fall along a cosine to nearly nothing."""
    share = (np.arange(steps) + 0.5) / steps
    return np.asarray(first * np.minimum(share / 0.05, 1) * (1 + np.cos(np.pi * share)) ** 2 / 4)
