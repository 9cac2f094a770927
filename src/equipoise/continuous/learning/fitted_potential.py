"""The potential of a fitted game.

A fit's second derivatives are too rough for the paper's conditions. The test here is their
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
from equipoise.continuous.learning.regression import fit, standard_units
from equipoise.continuous.learning.surrogate import Fit, Surrogate
from equipoise.continuous.potential.cycles import approximate_weights
from equipoise.continuous.potential.integrals import line_integral
from equipoise.continuous.potential.ownership import Ownership
from equipoise.core.arrays import Floats

_FAINT = 0.05  # an influence below this share of the spread of a state's steps is the fit's error
_MISMATCH = 0.02  # the share of a change by which even an exact fit may miss


def potential_model(fitted: Fit, env: FlatEnvironment, rng: np.random.Generator) -> Surrogate | str:
    """The model whose one reward is the potential, or why there is none."""
    model, inputs, rewards = fitted.model, fitted.samples.inputs, fitted.samples.rewards
    source = Ownership(_middle_game(model, inputs, env, rng))
    weights = approximate_weights(source, _MISMATCH)
    form = line_integral(source, weights)
    integral = rowwise(lambda z: form(source.expected(), z))

    # A second fit, to half of the samples, shows how large the errors are.
    rival = fit(inputs[::2], rewards[::2], env.input_low, rng)
    for player, owned in enumerate(source.owned):
        moved = np.where(owned, (inputs + rng.permutation(inputs)) / 2, inputs)
        change, other = (
            weights[player] * (own.mean(moved) - own.mean(inputs))[:, player]
            for own in (model.rewards, rival)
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
    base = np.append(fitted.starts[0], np.where(np.isfinite(env.action_low), env.action_low, 0))
    constant = np.mean(weights * model.rewards.mean(base)) - integral(base[None])
    values = integral(inputs) + constant
    return model._replace(rewards=fit(inputs, values[:, None], env.input_low, rng))


def _middle_game(
    model: Surrogate, inputs: Floats, env: FlatEnvironment, rng: np.random.Generator
) -> ContinuousGame:
    """The fitted rewards amid the samples, with dynamics that only say who can move what."""
    size = len(env.first_state)
    low, high = np.quantile(inputs, [0.25, 0.75], axis=0)
    high = np.maximum(high, low + 0.01 * standard_units(inputs)[1])
    steps, shuffled = model.change.mean(inputs), rng.permutation(inputs)
    effects = [
        (model.change.mean(np.where(moved, shuffled, inputs)) - steps).std(axis=0)
        for moved in np.eye(len(low), dtype=bool)
    ]
    felt = np.transpose(np.array(effects) > _FAINT * steps.std(axis=0))
    influence = felt / (high - low) * (high - low)[:size, None] / len(low)
    return ContinuousGame(
        rewards=lambda x, u, _: model.reward(x, u),
        dynamics=lambda x, u, _: x + influence @ jnp.concatenate([x, u]),
        actions=[Box(low[a:b], high[a:b]) for a, b in pairwise(np.cumsum([size, *env.sizes]))],
        states=Box(-np.inf, np.inf),
        region=Box(low[:size], high[:size]),
        initial=(low + high)[:size] / 2,
        discount=0.0,
    )
