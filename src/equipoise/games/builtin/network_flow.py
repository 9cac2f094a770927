"""The network flow game of the potential-games paper, equation (25), on any topology."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box, Uniform
from equipoise.core.arguments import finite_number, positive_number, whole_number
from equipoise.core.arrays import Floats
from equipoise.core.errors import InputError

Routes = Sequence[Sequence[int | Sequence[int]]]


def network_flow(
    *,
    users: int = 2,
    relays: int = 2,
    paths: int | None = None,
    routes: Routes | None = None,
    top_gain: float | Sequence[float] = 1.25,
    battery: float | Sequence[float] = 5.0,
    relay_capacity: float = 0.4,
    destination_capacity: float = 2.0,
    weight: float = 0.9,
    discount: float = 0.9,
    seed: int = 0,
) -> ContinuousGame:
    """Users send flows through relays whose batteries they share.

    The state is the relays' charges, and the actions are the flows on each user's paths. A path
    drains its relays by its flow times a random gain.

    Args:
        users: The number of players.
        relays: The number of relays.
        paths: How many relays each user can reach; by default all of them.
        routes: The topology, in place of `users`, `relays` and `paths`: for each user, its paths,
            each a relay or a list of relays.
        top_gain: Gains are uniform on [0, top_gain]: one number, or one for each path, user by
            user. Valcarcel Macua, Zazo and Zazo print 0.625, but their value of 16.4 comes from
            1.25.
        battery: The full charge: one number, or one for each relay.
        relay_capacity: The most flow through one relay.
        destination_capacity: The most flow of one user.
        weight: A user earns this times the square root of its total flow, plus `1 - weight` times
            the charge left in all batteries.
        discount: The weight of the next step.
        seed: It draws the relays that each user can reach.
    """
    if routes is None:
        routes = _random_routes(users, relays, paths, seed)
    else:
        relays = 1
    hops = _checked(routes)
    relays = max(relays, 1 + max(relay for user in hops for path in user for relay in path))
    sender = np.repeat(np.arange(len(hops)), [len(user) for user in hops])
    flat = [path for user in hops for path in user]
    through = np.array([np.isin(np.arange(relays), path) for path in flat], float).T
    sends = 1.0 * (sender == np.arange(len(hops))[:, None])
    relay_capacity = positive_number("relay_capacity", relay_capacity)
    destination_capacity = positive_number("destination_capacity", destination_capacity)
    full, weight = _each("battery", battery, relays, "relay"), finite_number("weight", weight)
    drawn = [[user, path[0], user] for user, path in zip(sender.tolist(), flat, strict=True)]

    def rewards(x: Any, u: Any, gain: Any) -> Any:
        return weight * jnp.sqrt(sends @ u) + (1 - weight) * x.sum()

    def constraints(x: Any, u: Any) -> Any:
        return jnp.concatenate([through @ u - relay_capacity, sends @ u - destination_capacity])

    return ContinuousGame(
        rewards=rewards,
        dynamics=lambda x, u, gain: x - through @ (gain * u),
        constraints=constraints,
        actions=[Box(0, np.full(len(user), relay_capacity)) for user in hops],
        states=Box(0, full),
        noise=Uniform(0, _each("top_gain", top_gain, len(flat), "path")),
        initial=full,
        discount=discount,
        players=[f"user {i + 1}" for i in range(len(hops))],
        name="network-flow",
        scene={"kind": "network", "paths": drawn, "capacity": relay_capacity}
        if max(map(len, flat)) == 1
        else None,
    )


def _each(name: str, given: float | Sequence[float], count: int, thing: str) -> Floats:
    if not isinstance(given, list | tuple | np.ndarray):
        return np.full(count, positive_number(name, given))
    nested = (own if isinstance(own, list | tuple | np.ndarray) else [own] for own in given)
    values = [positive_number(name, value) for own in nested for value in own]
    if len(values) != count:
        raise InputError(
            f"{name} must have {count} numbers, one for each {thing}, not {len(values)}"
        )
    return np.array(values)


def _random_routes(users: int, relays: int, paths: int | None, seed: int) -> Routes:
    users, relays = whole_number("users", users), whole_number("relays", relays)
    paths = relays if paths is None else whole_number("paths", paths)
    if paths > relays:
        raise InputError(f"paths must be at most the {relays} relays, not {paths}")
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    return [sorted(rng.choice(relays, paths, replace=False).tolist()) for _ in range(users)]


def _checked(routes: Routes) -> list[list[list[int]]]:
    try:
        hops = [
            [[whole_number("a relay", k, least=0) for k in np.ravel(path)] for path in user]
            for user in routes
        ]
    except TypeError:
        hops = []
    if not hops or not all(user and all(user) for user in hops):
        raise InputError(
            f"routes must list each user's paths, such as [[0, 1], [1, [0, 2]]], not {routes!r}"
        )
    return hops
