"""Play a policy forward."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import AnyPolicy
from equipoise.core.arrays import Floats, frozen
from equipoise.core.game import horizon
from equipoise.core.paths import Paths

_LONGEST, _RUNS = 2000, 256  # the most steps, and the fewest runs, of an occupancy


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
            rounding = np.abs(inside - next_state) <= 1e-10 * game.region.width
        x = np.where(rounding, inside, next_state)


def simulate_play(
    game: ContinuousGame, policy: AnyPolicy, steps: int, runs: int, seed: int
) -> Paths:
    states = np.empty((runs, steps + 1, game.states.size))
    actions = np.empty((runs, steps, game.action_box.size))
    rewards = np.empty((runs, steps, len(game.players)))
    for t, step in enumerate(play(game, policy, np.tile(game.initial, (runs, 1)), steps, seed)):
        states[:, t], states[:, t + 1] = step.states, step.next_state
        actions[:, t], rewards[:, t] = step.actions, step.rewards
    return Paths(
        states=frozen(states),
        actions=frozen(actions),
        rewards=frozen(rewards),
        returns=frozen(game.discount ** np.arange(steps) @ rewards),
    )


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
    random = game.distribution.random
    counts = np.ceil(samples * random * weights / weights.sum()).astype(int).clip(1)
    # Each step's states come from other runs than the last one's, so that few are alike.
    runs = max(counts.max(), _RUNS * random)
    picks = np.split(np.arange(counts.sum()) % runs, counts.cumsum()[:-1])
    played = play(game, policy, np.tile(game.initial, (runs, 1)), steps, seed)
    states = np.concatenate([step.states[pick] for step, pick in zip(played, picks, strict=True)])
    return Occupancy(states, np.repeat(weights / counts, counts).astype(float))


def mean_and_error(samples: Floats) -> tuple[Floats, Floats]:
    """The mean over the first axis, and its standard error."""
    with np.errstate(over="ignore", invalid="ignore"):
        return samples.mean(axis=0), samples.std(axis=0) / math.sqrt(max(len(samples) - 1, 1))
