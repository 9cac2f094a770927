"""The potential itself: the integral (8) of the players' own gradients, by the cheapest route."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.arrays import Floats
from equipoise.compiled import rowwise
from equipoise.games.continuous import probes
from equipoise.potentials.derivatives import Derivatives

Form = Callable[[Any, Any], Any]  # of z = (x, u) and the noise; right but for a constant


def separable(source: Derivatives, weights: Floats, tolerance: float) -> Form | None:
    """Corollary 1: the total reward, less repeats of its common terms, if that is a potential.

    The common terms are the total with the actions, or the movable states, held at the reference.
    """
    is_action = np.arange(len(source.units)) >= source.game.states.size
    held = [np.zeros_like(is_action), is_action, ~is_action & source.owned.any(axis=0)]
    totals = [
        weights @ source.at(np.where(hold, source.reference, source.points)) * ~hold
        for hold in held
    ]
    players, entries = np.nonzero(source.owned)
    wanted = weights[players] * source.gradients[:, players, entries]
    size = np.abs(wanted) + (weights * source.scales)[players] + 1e-300
    for terms in ([0], [0, 1], [0, 2], [0, 1, 2]):
        columns = np.array([(totals[k][:, entries] / size).ravel() for k in terms]).T
        if not np.isfinite(columns).all():
            continue
        factors = np.linalg.lstsq(columns, (wanted / size).ravel())[0]
        if np.abs(columns @ factors - (wanted / size).ravel()).max(initial=0) <= tolerance:
            return _combination(source, weights, [held[k] for k in terms], factors)
    return None


def _combination(
    source: Derivatives, weights: Floats, held: list[np.ndarray], factors: Floats
) -> Form:
    return lambda z, noise: sum(
        factor * weights @ source.rewards(_mixed(hold, source.reference, z), noise)
        for hold, factor in zip(held, factors, strict=True)
    )


def _mixed(hold: Any, reference: Floats, z: Any) -> Any:
    """`z` with some entries held. Unlike a selection, it gives those no derivative at all."""
    runs = np.split(np.arange(len(hold)), np.flatnonzero(np.diff(hold)) + 1)
    return jnp.concatenate([(reference if hold[r[0]] else z)[r[0] : r[-1] + 1] for r in runs])


def line_integral(source: Derivatives, weights: Floats) -> Form:
    """The integral from the reference to z.

    Along a path that changes one player's entries at a time it is a sum of differences of
    rewards, which is exact. If that path leaves the rewards' domain, the straight one is used.
    """
    moved, owner = source.owned.any(axis=0), source.owned.argmax(axis=0)
    is_action = np.arange(len(owner)) >= source.game.states.size
    legs, leg_of = np.unique((owner + len(weights) * is_action)[moved], return_inverse=True)
    reached = np.ones((len(legs) + 1, len(owner)), bool)
    reached[:, moved] = leg_of < np.arange(len(legs) + 1)[:, None]
    movers = np.eye(len(weights))[legs % len(weights)] * weights
    signs = np.vstack([0 * weights, movers]) - np.vstack([movers, 0 * weights])

    def stepwise(z: Any, noise: Any) -> Any:
        corners = jnp.where(reached, z, source.reference)
        return (signs * jax.vmap(source.rewards, (0, None))(corners, noise)).sum()

    game = source.game
    x = probes.spread_over(game.region, 64)
    u, found = probes.inner_actions(game, x)
    points = np.vstack([source.points, np.hstack([x, u])[found]])[:, None]
    corners = np.where(reached, points, source.reference).reshape(-1, len(owner))
    noise = np.tile(game.chance.mean, (len(corners), 1))
    if np.isfinite(game.step(*np.hsplit(corners, [game.states.size]), noise)[0]).all():
        return stepwise
    return _straight(source, weights, moved & (owner == np.arange(len(weights))[:, None]))


def _straight(source: Derivatives, weights: Floats, owned: np.ndarray) -> Form:
    nodes, masses = np.polynomial.legendre.leggauss(32)
    left = (1 - nodes) / 2
    # Nodes crowd towards z, where a root or a logarithm may be nearly singular.
    shares, masses = 1 - left**4, 2 * left**3 * masses

    def straight(z: Any, noise: Any) -> Any:
        way = jnp.where(owned.any(axis=0), z - source.reference, 0)

        def slope(share: Any) -> Any:
            gradients = jax.jacrev(source.rewards)(z - (1 - share) * way, noise)
            return weights @ jnp.where(owned, gradients, 0) @ way

        return masses @ jax.vmap(slope)(shares)

    return straight


def anchored(source: Derivatives, weights: Floats, form: Form) -> Callable[..., Any]:
    """The potential of (x, u, noise), with its free constant fixed.

    In states that nobody moves it follows the mean reward at the reference.
    """
    game, moved = source.game, source.owned.any(axis=0)

    def mean_reward(z: Any, noise: Any) -> Any:
        return weights @ source.rewards(z, noise) / len(weights)

    def integral(z: Any, noise: Any) -> Any:
        if moved.all():
            return form(z, noise)
        start = _mixed(moved, source.reference, z)
        return form(z, noise) - form(start, noise) + mean_reward(start, noise)

    nodes, masses = game.reward_rule
    shortfall = rowwise(lambda z, noise: mean_reward(z, noise) - integral(z, noise), chunk=8)
    low, high = game.action_box.low, game.action_box.high
    lowest = np.where(np.isfinite(low), low, np.minimum(0, high))
    for z in (np.append(game.initial, lowest), source.reference):
        constant = float(masses @ shortfall(np.tile(z, (len(nodes), 1)), nodes))
        if np.isfinite(constant):
            break
    return lambda x, u, noise: integral(jnp.concatenate([x, u]), noise) + constant
