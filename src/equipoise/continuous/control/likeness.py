"""Which players are alike: the game stays the same if they change places, with their states.

The entries that belong to a player are guessed from derivatives at one point. The guess counts
only if the game's functions agree at many points, which for smooth ones means everywhere.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.game import probes
from equipoise.continuous.game.policies import AnyPolicy
from equipoise.continuous.game.spaces import Normal, Uniform
from equipoise.core.arrays import Floats, Integers

_PROBES = 1024
_ROUNDING = 1e-9


class Swap(NamedTuple):
    """Orders in which a player has changed places with `first`; each is its own inverse."""

    first: int
    players: Integers
    states: Integers
    actions: Integers
    noise: Integers


def swaps_of(payoffs: Payoffs) -> list[Swap]:
    """For each payoff, its swap with the first that is like it, which may be itself."""
    return payoffs.game.derived(("swaps", payoffs), lambda: _swaps(payoffs))


def keeps_play(payoffs: Payoffs, policy: AnyPolicy, x: Floats) -> Callable[[Swap], bool]:
    """A test of whether a swap changes neither the policy nor the game, in these states."""
    u, slack = policy.actions(x), _ROUNDING * payoffs.game.feasible.span
    keeps_game = _keeps_game(payoffs, x, u)

    def keeps(swap: Swap) -> bool:
        mirrored = policy.actions(x[:, swap.states])[:, swap.actions]
        return bool((np.abs(mirrored - u) <= slack).all()) and keeps_game(swap)

    return keeps


def _swaps(payoffs: Payoffs) -> list[Swap]:
    game, count = payoffs.game, len(payoffs)
    sizes = count, game.states.size, game.action_box.size, len(game.distribution.mean)
    swaps = [Swap(player, *map(np.arange, sizes)) for player in range(count)]
    if count == 1 or game.bounds is not None:
        return swaps
    states, noise = _signatures(payoffs)
    points = zip(probes.anywhere(game), probes.feasible_points(game, _PROBES), strict=True)
    keeps = _keeps_game(payoffs, *map(np.vstack, points))
    for other in range(1, count):
        for first in (k for k in range(other) if swaps[k].first == k):
            own, others = (np.flatnonzero(payoffs.controls[k]) for k in (first, other))
            if len(own) != len(others):
                continue
            players, actions = np.arange(count), np.arange(game.action_box.size)
            players[[first, other]], actions[own], actions[others] = (other, first), others, own
            orders = (_matching(marks[first], marks[other]) for marks in (states, noise))
            swap = Swap(first, players, next(orders), actions, next(orders))
            if _keeps_limits(payoffs, swap) and keeps(swap):
                swaps[other] = swap
                break
    return swaps


def _signatures(payoffs: Payoffs) -> tuple[Floats, Floats]:
    """(P, S) and (P, W): a number for each entry, where that player alone acts unlike the rest."""
    game, span = payoffs.game, payoffs.game.region.span
    x, least = game.region.at(np.full((1, len(span)), 0.4)), game.action_box.least
    most = game.feasible(x, game.action_range.at(np.full((1, len(least)), 0.3)))[0]
    ranks, scale = payoffs.controls.cumsum(axis=1), payoffs.scales.mean()
    u = least + (most - least) * (0.5 + payoffs.controls * 0.2 / np.sqrt(1 + ranks))

    def signatures(player: Any, u: Any) -> tuple[Any, Any]:
        def earned(x: Any, noise: Any) -> Any:
            return player @ payoffs.function(x, u, noise) / scale

        point, mean = jnp.asarray(x[0]), jnp.asarray(game.distribution.mean)
        marks = game.transition(point, u, mean) / span + jax.grad(earned)(point, mean) * span
        felt = jax.grad(lambda w: earned(point, w) + marks @ (game.transition(point, u, w) / span))
        return marks, felt(mean)

    found: tuple[Floats, Floats] = rowwise(signatures, chunk=len(u))(np.eye(len(u)), u)
    return found


def _matching(first: Floats, other: Floats) -> Integers:
    """The order that turns one signature into the other, if any does."""
    order = np.arange(len(first))
    moved = np.flatnonzero(np.abs(first - other) > 1e-12 * (np.abs(first) + np.abs(other)))
    order[moved[first[moved].argsort()]] = moved[other[moved].argsort()]
    return order


def _keeps_limits(payoffs: Payoffs, swap: Swap) -> bool:
    game = payoffs.game
    kept: list[tuple[Integers, np.ndarray]]
    kept = [(swap.actions, game.action_box.low), (swap.actions, game.action_box.high)]
    for box in game.states, game.region:
        kept += [(swap.states, own) for own in (box.low, box.high, box.integer)]
    kept += [(order, np.arange(len(order))) for order in (o[o] for o in (swap.states, swap.noise))]
    if isinstance(game.noise, Uniform | Normal):  # independent entries, which their ends describe
        kept += [(swap.noise, game.distribution.low), (swap.noise, game.distribution.high)]
    else:
        kept += [(swap.noise, np.arange(len(swap.noise)))]
    return all(np.array_equal(values[order], values) for order, values in kept)


def _keeps_game(payoffs: Payoffs, x: Floats, u: Floats) -> Callable[[Swap], bool]:
    game = payoffs.game
    noise = game.distribution.draw(np.random.default_rng(0), len(x))

    def seen(x: Floats, u: Floats, noise: Floats) -> list[Floats]:
        margins = np.sort(game.feasible.batched(x, u), axis=1)
        return [payoffs.at(x, u, noise), *game.successors(x, u, noise), margins]

    plain = seen(x, u, noise)
    sizes: tuple[Any, ...] = payoffs.scales, game.region.span, 1, game.feasible.scale.min(initial=1)

    def keeps(swap: Swap) -> bool:
        earned, after, *rest = seen(x[:, swap.states], u[:, swap.actions], noise[:, swap.noise])
        mirrored = earned[:, swap.players], after[..., swap.states], *rest
        return all(
            np.allclose(a, b, _ROUNDING / 100, _ROUNDING * size, equal_nan=True)
            for a, b, size in zip(mirrored, plain, sizes, strict=True)
        )

    return keeps
