"""Play a policy forward, and estimate what it is worth."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from equipoise.arrays import Floats
from equipoise.games.base import horizon
from equipoise.games.continuous.game import ContinuousGame
from equipoise.games.continuous.policies import AnyPolicy


class Step(NamedTuple):
    """One step of a batch of runs."""

    states: Floats
    actions: Floats
    noise: Floats
    rewards: Floats
    following: Floats


def play(
    game: ContinuousGame,
    policy: AnyPolicy,
    starts: Floats,
    steps: int,
    seed: int,
    mirrored: bool = False,
) -> Iterator[Step]:
    """Play from each of `starts`. With `mirrored`, neighbouring runs get opposite noise."""
    rng, x = np.random.default_rng(seed), starts
    draw = game.chance.mirrored if mirrored else game.chance.draw
    for _ in range(steps):
        u, noise = policy.actions(x), draw(rng, len(x))
        rewards, following = game.step(x, u, noise)
        yield Step(x, u, noise, rewards, following)
        # Only rounding is put right here: a real breach of a limit must stay in sight.
        inside = np.clip(following, game.states.low, game.states.high)
        with np.errstate(invalid="ignore"):
            x = np.where(np.abs(inside - following) <= 1e-10 * game.region.width, inside, following)


def returns(
    game: ContinuousGame,
    policy: AnyPolicy,
    starts: Floats,
    seed: int,
    measure: Callable[[Step], Any],
    remainder: float = 1e-6,
) -> Floats:
    """Discounted sums of `measure` from each start, each the mean of two mirrored runs."""
    steps = horizon(game.discount, remainder)
    runs = play(game, policy, np.repeat(starts, 2, axis=0), steps, seed, mirrored=True)
    return discounted_mean(game, map(measure, runs), steps)


@np.errstate(over="ignore", invalid="ignore")  # play may run away
def discounted_mean(game: ContinuousGame, measures: Iterable[Floats], steps: int) -> Floats:
    """The mean sum of each pair of runs. The last step's measure stands for all later ones."""
    weights = game.discount ** np.arange(steps)
    weights[-1] /= 1 - game.discount
    total = np.asarray(sum(map(np.multiply, weights, measures)))
    return np.asarray(total.reshape(len(total) // 2, 2, -1).mean(axis=1))


def mean_and_error(samples: Floats) -> tuple[Floats, Floats]:
    """The mean over the first axis, and its standard error."""
    with np.errstate(over="ignore", invalid="ignore"):
        return samples.mean(axis=0), samples.std(axis=0) / math.sqrt(max(len(samples) - 1, 1))
