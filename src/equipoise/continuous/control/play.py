"""Play a policy forward, and estimate what it is worth."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import AnyPolicy
from equipoise.core.arrays import Floats
from equipoise.core.game import horizon
from equipoise.core.progress import out_of_time

_LONGEST, _RUNS = 2000, 256


class Step(NamedTuple):
    """One step of a batch of runs."""

    states: Floats
    actions: Floats
    noise: Floats
    rewards: Floats
    next_state: Floats


def play(
    game: ContinuousGame,
    policy: AnyPolicy,
    starts: Floats,
    steps: int,
    seed: int,
    antithetic: bool = False,
) -> Iterator[Step]:
    """Play from each of `starts`. With `antithetic`, neighbouring runs get opposite noise."""
    rng, x = np.random.default_rng(seed), starts
    draw = game.distribution.antithetic if antithetic else game.distribution.draw
    for _ in range(steps):
        u, noise = policy.actions(x), draw(rng, len(x))
        rewards, next_state = game.step(x, u, noise)
        yield Step(x, u, noise, rewards, next_state)
        # Only rounding is put right here: a real breach of a limit must stay in sight.
        inside = np.clip(next_state, game.states.low, game.states.high)
        with np.errstate(invalid="ignore"):
            x = np.where(
                np.abs(inside - next_state) <= 1e-10 * game.region.width, inside, next_state
            )


def returns(
    game: ContinuousGame,
    policy: AnyPolicy,
    starts: Floats,
    seed: int,
    measure: Callable[[Step], Any],
    remainder: float = 1e-6,
) -> Floats:
    """Discounted sums of `measure` from each start, each the mean of two antithetic runs.

    The last step's measure stands for all later ones.
    """
    steps = horizon(game.discount, remainder)
    runs = play(game, policy, np.repeat(starts, 2, axis=0), steps, seed, antithetic=True)
    total: Any = 0
    with np.errstate(over="ignore", invalid="ignore"):  # play may run away
        for count, step in enumerate(runs):
            rests = not game.distribution.random and (step.next_state == step.states).all()
            last = count == steps - 1 or rests or out_of_time()
            total += game.discount**count / (1 - last * game.discount) * measure(step)
            if last:
                break
        return np.asarray(total.reshape(len(starts), 2, -1).mean(axis=1))


class Occupancy(NamedTuple):
    """States of play from the start, with weights that turn a mean into a discounted sum."""

    states: Floats
    weights: Floats


def occupancy(game: ContinuousGame, policy: AnyPolicy, samples: int, seed: int) -> Occupancy:
    steps = min(horizon(game.discount, 1e-4), _LONGEST)
    weights = game.discount ** np.arange(steps)
    # The second half of the steps stands for all later ones too.
    later = game.discount**steps / (1 - game.discount)
    weights[steps // 2 :] *= 1 + later / weights[steps // 2 :].sum()
    counts = (
        np.ceil(samples * game.distribution.random * weights / weights.sum()).astype(int).clip(1)
    )
    # Each step's states come from other runs than the last one's, so that few are alike.
    runs = max(counts.max(), _RUNS * game.distribution.random)
    picks = np.split(np.arange(counts.sum()) % runs, counts.cumsum()[:-1])
    played = play(game, policy, np.tile(game.initial, (runs, 1)), steps, seed)
    states = np.concatenate([step.states[pick] for step, pick in zip(played, picks, strict=True)])
    return Occupancy(states, np.repeat(weights / counts, counts).astype(float))


def mean_and_error(samples: Floats) -> tuple[Floats, Floats]:
    """The mean over the first axis, and its standard error."""
    with np.errstate(over="ignore", invalid="ignore"):
        return samples.mean(axis=0), samples.std(axis=0) / math.sqrt(max(len(samples) - 1, 1))
