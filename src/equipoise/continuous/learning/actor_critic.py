"""Short-horizon actor-critic: improve a policy through a fitted model's gradients.

Short runs start from states that were really seen, where the model is to be trusted, and a learned
value closes each run. The model is an argument, so one compilation serves all its refits.
See Xu et al., "Accelerated Policy Learning with Parallel Differentiable Simulation" (2022).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from equipoise.continuous.compiled import compiled, precise
from equipoise.continuous.control.networks import new_network
from equipoise.continuous.game.feasible import FeasibleMap
from equipoise.continuous.game.policies import Network
from equipoise.continuous.game.spaces import Box
from equipoise.continuous.learning.regression import standard_units
from equipoise.continuous.learning.surrogate import Fit, Surrogate
from equipoise.core.progress import Budget


class _Settings(NamedTuple):
    run_steps: int = 32
    width: int = 32  # of both networks
    rate: float = 0.005
    trace: float = 0.95  # the λ of the critic's TD(λ) targets
    pull: float = 0.005  # draws infeasible proposals back, to where the gradient can move them
    deep: float = 0.5  # how far past a limit of the box a proposal may go before it is drawn back
    starts: tuple[int, int] = 4, 14  # pairs of runs from a first state, and from any state seen
    carried: int = 6  # of the latter, those that may go on from where the last runs ended


_SETTINGS = _Settings()
_OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(0.8, 0.98))


class Agent(NamedTuple):
    """The policy's rule, and its value from each state."""

    actor: Network
    critic: Network


def new_agent(states: int, box: Box, usual: Box, seed: int) -> Agent:
    """`box` holds the limits of the actions, and `usual` those worth trying."""
    region = Box(np.full(states, -1), 1)  # training moves it to where the samples lie
    middle, half = usual.at(np.array(0.5)), np.where(usual.width > 0, usual.width / 2, 1e-100)
    return Agent(
        new_network(region, middle, half, box, _SETTINGS.width, 2 * seed),
        new_network(region, np.zeros(1), np.ones(1), None, _SETTINGS.width, 2 * seed + 1),
    )


class ActorCritic:
    """Maximises the sum of a model's rewards, within one set of constraints."""

    def __init__(self, feasible: FeasibleMap, discount: float) -> None:
        self.feasible, self._discount = feasible, discount
        self._step = compiled(self._improved)

    def train(
        self, agent: Agent, fitted: Fit, iterations: int, rng: np.random.Generator, budget: Budget
    ) -> Agent:
        model, samples = fitted.model, fitted.samples
        centre, spread = standard_units(samples.states)
        rewards = model.reward(samples.states, samples.actions).sum(axis=1, keepdims=True)
        origin, unit = (a / (1 - self._discount) for a in standard_units(rewards))
        actor, critic = (own._replace(centre=centre, radius=2 * spread) for own in agent)
        agent = Agent(actor, critic._replace(origin=origin, unit=unit))
        weights = [own[:2] for own in agent]
        frames = [own[2:6] for own in agent]
        pools = zip((fitted.starts, samples.states), _SETTINGS.starts, strict=True)
        starts = np.hstack([rng.choice(pool, (iterations, count)) for pool, count in pools])
        with precise():
            # Shapes alone, since running the optimiser's `init` would compile it piece by piece.
            shapes = [jax.eval_shape(_OPTIMISER.init, own) for own in weights]
            moments = jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), shapes)
            fixed = jax.device_put((frames, model))
        # A new policy goes to new states, but only plain dynamics can be trusted that far.
        plain, ends = not any(model.change.layers), None
        for done, x in enumerate(starts):
            carried = ends if plain and ends is not None else x[-_SETTINGS.carried :]
            rate = _SETTINGS.rate * min((done + 1) / 10, 1, 0.02 + 1.5 * (1 - done / iterations))
            noise = fitted.noise(rng, _SETTINGS.run_steps, 2 * len(x))
            weights, moments, ends = self._step(
                weights, moments, *fixed, (x[: -_SETTINGS.carried], carried), noise, rate
            )
            if budget.spent:
                break
        trained = zip(jax.tree.map(np.array, weights), agent, strict=True)
        return Agent(*(Network._make((*new, *old[2:])) for new, old in trained))

    def _improved(
        self,
        weights: Any,
        moments: Any,
        frames: Any,
        model: Surrogate,
        x: Any,
        noise: Any,
        rate: Any,
    ) -> tuple[Any, Any, Any]:
        box, endless = self.feasible.box, np.full(1, np.inf)

        def loss(weights: Any) -> Any:
            actor = Network._make((*weights[0], *frames[0], box.low, box.high, None))
            critic = Network._make((*weights[1], *frames[1], -endless, endless, None))
            return self._loss(Agent(actor, critic), model, jnp.concatenate([*x, *x]), noise)

        slopes, last = jax.grad(loss, has_aux=True)(weights)
        slopes = jax.tree.map(lambda a: jnp.nan_to_num(a, posinf=0, neginf=0), slopes)
        steps, moments = zip(*map(_OPTIMISER.update, slopes, moments), strict=True)
        weights = jax.tree.map(lambda a, step: a - rate * step, weights, list(steps))
        return weights, list(moments), last[: _SETTINGS.carried]

    def _loss(self, agent: Agent, model: Surrogate, starts: Any, noise: Any) -> tuple[Any, Any]:
        """The loss of both networks, and the states in which the runs end."""
        actor, critic = agent
        still = jax.lax.stop_gradient

        def advance(x: Any, noise: Any) -> tuple[Any, Any]:
            u = jax.vmap(self.feasible.project)(x, actor(x))
            return model.transition(x, u, noise), (x, u)

        last, (x, u) = jax.lax.scan(advance, starts, noise)
        next_state = jnp.concatenate([x[1:], last[None]])
        rewards = model.reward(x, u).sum(axis=-1)
        kept = self._discount * model.survival(next_state) * jnp.ones_like(rewards)
        weights = jnp.cumprod(jnp.concatenate([jnp.ones_like(kept[:1]), kept]), axis=0)
        judge = critic._replace(layers=still(critic.layers), bypass=still(critic.bypass))
        closing = judge(last)[:, 0]
        returns = (weights[:-1] * rewards).sum(axis=0) + weights[-1] * closing
        # One step of each run is enough to tell how far proposals lie outside.
        seen, unbent = still(x[0]), actor._replace(low=critic.low, high=critic.high)
        overshoot = ((actor(seen) - still(u[0])) / actor.unit) ** 2
        bent = abs(unbent(seen) - still(actor(seen))) / actor.unit
        overshoot += jax.nn.relu(bent - _SETTINGS.deep) ** 2

        def earlier(later: Any, step: Any) -> tuple[Any, Any]:
            reward, discount, guess = step
            target = reward + discount * (guess + _SETTINGS.trace * (later - guess))
            return target, target

        guesses = critic(still(x))[..., 0]
        ahead = jnp.concatenate([guesses[1:], closing[None]])
        targets = jax.lax.scan(earlier, *still((closing, (rewards, kept, ahead))), reverse=True)[1]
        misfit = ((guesses - targets) / critic.unit) ** 2
        losses = misfit.mean() + _SETTINGS.pull * overshoot.mean()
        return losses - returns.mean() / critic.unit[0], last
