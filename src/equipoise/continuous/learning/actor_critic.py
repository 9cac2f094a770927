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
from equipoise.continuous.game.policies import Affine, Network
from equipoise.continuous.game.spaces import Box
from equipoise.continuous.learning.flattened import Samples
from equipoise.continuous.learning.forecasts import Forecaster
from equipoise.continuous.learning.regression import standard_units
from equipoise.continuous.learning.surrogate import Fit, Surrogate
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time


class _Settings(NamedTuple):
    run_steps: int = 32
    width: int = 32  # of both networks
    steepest: float = 8.0  # the gain of the actor's first units, with one or two states
    rate: float = 0.005
    few_states: int = 6  # with more, a step of each weight moves the output further
    trace: float = 0.95  # the λ of the critic's TD(λ) targets
    pull: float = 0.005  # draws infeasible proposals back, to where the gradient can move them
    deep: float = 0.5  # how far past a limit of the box a proposal may go before it is drawn back
    starts: tuple[int, int] = 4, 14  # pairs of runs from a first state, and from any state seen
    carried: int = 6  # of the latter, those that may go on from where the last runs ended
    blur: tuple[float, float] = (
        0.15,
        0.03,
    )  # the least width of a step in the rewards, first and last


_SETTINGS = _Settings()
_OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(0.8, 0.98))


class Agent(NamedTuple):
    """The policy's rule, and its value from each state."""

    actor: Network
    critic: Network

    def framed(self, forecaster: Forecaster) -> Agent:
        """The same functions, whose weights are in the units of the samples."""
        centre, spread = standard_units(forecaster.usual.states)
        return Agent(*(_reframed(own, centre, 2 * spread) for own in self))

    def playing(self, rule: Affine) -> Agent:
        actor = self.actor
        bias = (rule(actor.centre) - actor.origin) / actor.unit
        layers = *actor.layers[:-1], (np.zeros_like(actor.layers[-1][0]), bias)
        bypass = (rule.slopes * actor.radius).T / actor.unit
        return self._replace(actor=actor._replace(layers=layers, bypass=bypass))


def _reframed(network: Network, centre: Floats, radius: Floats) -> Network:
    if not network.layers[-1][0].any():  # the hidden layers are unused, and made for any frame
        first = network.layers[0]
    else:
        weights, bias = network.layers[0]
        shift = (centre - network.centre) / network.radius
        first = weights * (radius / network.radius)[:, None], bias + shift @ weights
    weights, bias = network.layers[-1]
    last = weights, bias + (centre - network.centre) / network.radius @ network.bypass
    return network._replace(
        layers=(first, *network.layers[1:-1], last),
        bypass=network.bypass * (radius / network.radius)[:, None],
        centre=centre,
        radius=radius,
    )


def _roughly(network: Network, x: Any) -> Any:
    """With the hidden layers in 32 bits, whose tanh is several times as fast."""
    rough = jax.tree.map(jnp.float32, (*network[:2], 0, 1, network.features(x)))
    return Network._make((*rough[:4], *network[4:]))(rough[4])


def new_agent(states: int, box: Box, usual: Box, seed: int) -> Agent:
    """`box` holds the limits of the actions, and `usual` those worth trying."""
    region = Box(np.full(states, -1), 1)  # training moves it to where the samples lie
    middle, half = usual.at(np.array(0.5)), np.where(usual.width > 0, usual.width / 2, 1e-100)
    actor = new_network(region, middle, half, box, _SETTINGS.width, 2 * seed)
    critic = new_network(region, np.zeros(1), np.ones(1), None, _SETTINGS.width, 2 * seed + 1)
    # Some units start steep, since descent would take long to make a kink or a jump of gentle ones.
    gains = np.maximum(np.geomspace(1 / _SETTINGS.steepest, _SETTINGS.steepest, _SETTINGS.width), 1)
    (weights, bias), *rest = actor.layers
    gains = gains ** min(2 / states, 1)
    return Agent(actor._replace(layers=((gains * weights, gains * bias), *rest)), critic)


class ActorCritic:
    """Maximises the sum of a model's rewards, within one set of constraints."""

    def __init__(self, feasible: FeasibleMap, discount: float) -> None:
        self.feasible, self._discount = feasible, discount
        self._step = compiled(self._improved)

    def train(
        self, agent: Agent, forecaster: Forecaster, iterations: int, rng: np.random.Generator
    ) -> Agent:
        fitted, states = forecaster.fitted, (usual := forecaster.usual).states
        assert isinstance(fitted, Fit)
        actor, critic = agent.framed(forecaster)
        origin, unit = self._value_units(fitted.model, usual, forecaster.safety.env.horizon)
        agent = Agent(actor, critic._replace(origin=origin, unit=unit))
        weights = [own[:2] for own in agent]
        frames = [own[2:6] for own in agent]
        pools = zip((forecaster.starts, states), _SETTINGS.starts, strict=True)
        starts = np.hstack([rng.choice(pool, (iterations, count)) for pool, count in pools])
        with precise():
            # Shapes alone, since running the optimiser's `init` would compile it piece by piece.
            shapes = [jax.eval_shape(_OPTIMISER.init, own) for own in weights]
            moments = jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), shapes)
            seen = np.array([states.min(axis=0), states.max(axis=0)])
            fixed = jax.device_put((frames, fitted.model.padded(), seen))
        ends = np.full_like(starts[0, : _SETTINGS.carried], np.nan)
        fastest = _SETTINGS.rate * min(_SETTINGS.few_states / states.shape[1], 1) ** 0.5
        blurs = np.geomspace(*_SETTINGS.blur, iterations)
        for done, (x, blur) in enumerate(zip(starts, blurs, strict=True)):
            rate = fastest * min((done + 1) / 10, 1, 0.02 + 1.5 * (1 - done / iterations))
            noise = fitted.draws.antithetic(rng, _SETTINGS.run_steps, 2 * len(x))
            jax.block_until_ready(ends)  # or the budget would see only queued work
            weights, moments, ends = self._step(
                weights, moments, *fixed, x, ends, noise, rate, blur
            )
            if out_of_time():
                break
        trained = zip(jax.tree.map(np.array, weights), agent, strict=True)
        return Agent(*(Network._make((*new, *old[2:])) for new, old in trained))

    def _value_units(
        self, model: Surrogate, samples: Samples, horizon: int | None
    ) -> tuple[Floats, Floats]:
        """The mean and the spread of a reward, times the length of play."""
        rewards = model.reward(samples.states, samples.actions, samples.next_state).sum(axis=1)
        lasting = self._discount * (1 - samples.ended.mean())
        length = 1 / max(1 - lasting, 1 / (horizon or np.inf))
        origin, unit = standard_units(rewards[:, None])
        return origin * length, unit * length

    def _improved(
        self,
        weights: Any,
        moments: Any,
        frames: Any,
        model: Surrogate,
        seen: Any,
        x: Any,
        ends: Any,
        noise: Any,
        rate: Any,
        blur: Any,
    ) -> tuple[Any, Any, Any]:
        box, endless, carried = self.feasible.box, np.full(1, np.inf), _SETTINGS.carried
        # A new policy goes to new states, but the model is not to be trusted beyond the samples.
        usable = ((ends >= seen[0]) & (ends <= seen[1])).all(axis=1, keepdims=True)
        x = jnp.concatenate([x[:-carried], jnp.where(usable, ends, x[-carried:])])

        def loss(weights: Any) -> Any:
            actor = Network._make((*weights[0], *frames[0], box.low, box.high, None))
            critic = Network._make((*weights[1], *frames[1], -endless, endless, None))
            return self._loss(Agent(actor, critic), model.blurred(blur), jnp.vstack([x, x]), noise)

        slopes, last = jax.grad(loss, has_aux=True)(weights)
        slopes = jax.tree.map(lambda a: jnp.nan_to_num(a, posinf=0, neginf=0), slopes)
        steps, moments = zip(*map(_OPTIMISER.update, slopes, moments), strict=True)
        weights = jax.tree.map(lambda a, step: a - rate * step, weights, list(steps))
        return weights, list(moments), last[:carried]

    def _loss(self, agent: Agent, model: Surrogate, starts: Any, noise: Any) -> tuple[Any, Any]:
        """The loss of both networks, and the states in which the runs stop; NaN if play ended."""
        actor, critic = agent
        still = jax.lax.stop_gradient

        def advance(x: Any, noise: Any) -> tuple[Any, Any]:
            u = jax.vmap(self.feasible.project)(x, _roughly(actor, x))
            return model.transition(x, u, noise), (x, u)

        def products(factors: Any) -> Any:
            return jnp.cumprod(jnp.concatenate([jnp.ones_like(factors[:1]), factors]), axis=0)

        last, (x, u) = jax.lax.scan(advance, starts, noise)
        after = jnp.concatenate([x[1:], last[None]])
        rewards, survival = model.reward(x, u, after).sum(axis=-1), model.survival(after)
        alive = products(survival)
        weights = alive * self._discount ** np.arange(len(alive))[:, None]
        judge = critic._replace(layers=still(critic.layers), bypass=still(critic.bypass))
        closing = _roughly(judge, last)[:, 0]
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

        guesses = _roughly(critic, still(x))[..., 0]
        steps = rewards, self._discount * survival, jnp.concatenate([guesses[1:], closing[None]])
        targets = jax.lax.scan(earlier, *still((closing, steps)), reverse=True)[1]
        misfit = still(alive[:-1]) * ((guesses - targets) / critic.unit) ** 2
        losses = misfit.mean() + _SETTINGS.pull * overshoot.mean()
        return losses - returns.mean() / critic.unit[0], jnp.where(
            alive[-1, :, None] > 0.5, last, jnp.nan
        )
