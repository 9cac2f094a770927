"""The potential of a fitted game.

A fit's second derivatives are too rough for a potential's conditions. The test here is their
integral: a change of one player's entries must change its reward and the potential alike, within
the error of the fit.
"""

from __future__ import annotations

from itertools import pairwise

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box
from equipoise.continuous.learning.flattened import FlatEnvironment
from equipoise.continuous.learning.regression import Regression, fit, standard_units
from equipoise.continuous.learning.surrogate import Fit, Surrogate
from equipoise.continuous.learning.tabular import TabularFit
from equipoise.continuous.potential.cycles import approximate_weights
from equipoise.continuous.potential.integrals import line_integral
from equipoise.continuous.potential.ownership import Ownership
from equipoise.core.arrays import Floats

_FAINT = 0.05  # an influence below this share of the spread of a state's steps is the fit's error
_MISMATCH = 0.02  # the share of a change by which even an exact fit may miss
_TEAM = 0.5  # rewards that differ by more than this share of their spread are not tested as one


def fitted_potential(
    fitted: Fit | TabularFit, env: FlatEnvironment, rng: np.random.Generator
) -> Fit | TabularFit | str:
    """The model whose mean reward is the potential, or why there is none.

    It is `fitted` itself if the agents have a common interest.
    """
    samples = fitted.samples
    inputs, paid = samples.inputs, samples.rewards
    common = paid.mean(axis=1, keepdims=True)
    # Two fits, each to half of the samples, share what is real in the agents' differences.
    if (paid - common).std(axis=0).max() <= _TEAM * common.std() and len(inputs) > 3:
        first, second = (fit(inputs[k::2], (paid - common)[k::2], rng)(inputs) for k in (0, 1))
        real = abs(first + second - np.median(first + second, axis=0)) / 2
        size, error = np.quantile([real, abs(first - second)], 0.75, axis=1)
        if (size <= _MISMATCH * common.std() + error).all():
            return fitted
    if isinstance(fitted, TabularFit) or env.horizon is not None:
        return "with Discrete states or a horizon, only a common reward counts as one"

    rewards = fitted.model.rewards
    if fitted.model.outcome.linear.any() or fitted.model.known_rewards is not None:
        rewards = fit(inputs, fitted.expected_rewards(samples.states, samples.actions), rng)
    source = Ownership(_middle_game(fitted.model, rewards, inputs, env, rng))
    weights = approximate_weights(source, _MISMATCH)
    form = line_integral(source, weights)
    integral = rowwise(lambda z: form(source.expected(), z))

    rival = fit(inputs[::2], paid[::2], rng)  # which shows how large the errors are
    for player, owned in enumerate(source.owned):
        moved = np.where(owned, (inputs + rng.permutation(inputs)) / 2, inputs)
        change, other = (
            weights[player] * (own(moved) - own(inputs))[:, player] for own in (rewards, rival)
        )
        missed = integral(moved) - integral(inputs) - change
        size, error, miss = np.quantile(np.abs([change, change - other, missed]), 0.75, axis=1)
        if not np.isfinite([size, error, miss]).all():
            raise FloatingPointError("the fitted rewards are not finite among their own samples")
        if miss > _MISMATCH * size + 2 * error:
            return (
                f"where {env.box.players[player]!r} changes its reward by {size:.3g}, the "
                f"potential would miss that by {miss:.3g}, and the fit's error is only {error:.3g}"
            )
    # As for any potential, the constant is set at the start with the actions at their lower limits.
    base = np.append(samples.states[0], np.where(np.isfinite(env.action_low), env.action_low, 0))
    constant = np.mean(weights * rewards(base)) - integral(base[None])
    return fitted.paying(fit(inputs, (integral(inputs) + constant)[:, None], rng))


def _middle_game(
    model: Surrogate,
    rewards: Regression,
    inputs: Floats,
    env: FlatEnvironment,
    rng: np.random.Generator,
) -> ContinuousGame:
    """The fitted rewards amid the samples, with dynamics that only say who can move what."""
    size = len(env.first_state)
    low, high = np.quantile(inputs, [0.25, 0.75], axis=0)
    high = np.maximum(high, low + 0.01 * standard_units(inputs)[1])

    def change(z: Floats) -> Floats:
        return np.asarray(model.transition(z[:, :size], z[:, size:], None) - z[:, :size])

    steps, shuffled = change(inputs), rng.permutation(inputs)
    effects = [
        (change(np.where(moved, shuffled, inputs)) - steps).std(axis=0)
        for moved in np.eye(len(low), dtype=bool)
    ]
    felt = np.transpose(np.array(effects) > _FAINT * steps.std(axis=0))
    influence = felt / (high - low) * (high - low)[:size, None] / len(low)
    return ContinuousGame(
        rewards=lambda x, u, _: rewards(jnp.concatenate([x, u])),
        dynamics=lambda x, u, _: x + influence @ jnp.concatenate([x, u]),
        actions=[Box(low[a:b], high[a:b]) for a, b in pairwise(np.cumsum([size, *env.sizes]))],
        states=Box(-np.inf, np.inf),
        region=Box(low[:size], high[:size]),
        initial=(low + high)[:size] / 2,
        discount=0.0,
    )
