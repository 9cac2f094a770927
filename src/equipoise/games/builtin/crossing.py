"""Cars that cross a circle without coming too near each other."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box
from equipoise.core.arguments import finite_number, positive_number, whole_number

_INTERVAL, _RADIUS = 0.2, 4.0


def crossing(
    *, cars: int = 4, steps: int = 40, apart: float = 1.0, caution: float = 0.0, seed: int = 0
) -> ContinuousGame:
    """Cars drive to the far side of a circle, and keep apart. Ask for `OpenLoopNash()`.

    Each car's state is its x, y, heading and speed, and its actions are its turn and its
    acceleration. It pays the squares of those two, of its speed and of its distance from its goal.

    Args:
        cars: The number of players.
        steps: The horizon, in steps of 0.2 seconds.
        apart: The least distance between two cars after every step. The circle's radius is 4.
        caution: The first car alone also pays this times exp(-d^2 / 2) for each car at a distance
            d, which leaves the game with no potential.
        seed: It shifts the starting places.
    """
    cars, caution = whole_number("cars", cars), finite_number("caution", caution)
    apart, rng = (
        positive_number("apart", apart),
        np.random.default_rng(whole_number("seed", seed, least=0)),
    )
    angles = 2 * np.pi * np.arange(cars) / cars + rng.uniform(-0.2, 0.2, cars)
    places = _RADIUS * np.column_stack([np.cos(angles), np.sin(angles)])
    one, other = np.triu_indices(cars, 1)

    def dynamics(x: Any, u: Any, noise: Any = None) -> Any:
        state = x.reshape(cars, 4)
        heading, speed = (state[:, 2:] + _INTERVAL * u.reshape(cars, 2)).T
        way = _INTERVAL * speed[:, None] * jnp.column_stack([jnp.cos(heading), jnp.sin(heading)])
        return jnp.column_stack([state[:, :2] + way, heading, speed]).ravel()

    def rewards(x: Any, u: Any, noise: Any) -> Any:
        state = x.reshape(cars, 4)
        away, effort = (state[:, :2] + places) ** 2, u.reshape(cars, 2) ** 2
        nearness = jnp.exp(-((state[1:, :2] - state[0, :2]) ** 2).sum(axis=1) / 2).sum()
        paid = away.sum(axis=1) + state[:, 3] ** 2 + effort.sum(axis=1)
        return -paid - caution * (np.arange(cars) == 0) * nearness

    def constraints(x: Any, u: Any) -> Any:
        after = dynamics(x, u).reshape(cars, 4)[:, :2]
        return apart**2 - ((after[one] - after[other]) ** 2).sum(axis=1)

    names = [f"{name} {i + 1}" for i in range(cars) for name in ("x", "y", "heading", "speed")]
    return ContinuousGame(
        rewards=rewards,
        dynamics=dynamics,
        constraints=constraints,
        actions=[Box([-1.5, -2], [1.5, 2], names=["turn", "acceleration"])] * cars,
        states=Box(-np.inf, np.inf, names=names),
        initial=np.column_stack([places, angles + np.pi, np.ones(cars)]).ravel(),
        horizon=whole_number("steps", steps),
        discount=1,
        players=[f"car {i + 1}" for i in range(cars)],
        name="crossing",
    )
