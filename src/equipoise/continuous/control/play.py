"""Play a policy forward."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.outcomes import check_outcomes
from equipoise.continuous.game.policies import AnyPolicy
from equipoise.core.arrays import Floats, frozen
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
    """Play from each of `starts`. With `antithetic`, neighbouring runs get opposite noise.

    There are fewer steps if all runs end.
    """
    rng, x = np.random.default_rng(seed), starts
    draw = game.distribution.antithetic if antithetic else game.distribution.draw
    for _ in range(steps):
        u, noise = policy.actions(x), draw(rng, len(x))
        rewards, next_state = game.step(x, u, noise)
        yield Step(x, u, noise, rewards, next_state)
        # Only rounding is put right here: a real breach of a limit must stay in sight.
        inside = np.clip(next_state, game.states.low, game.states.high)
        with np.errstate(invalid="ignore"):
            rounding = np.abs(inside - next_state) <= 1e-10 * game.region.span
        x = np.where(rounding, inside, next_state)
        if game.has_ended(x).all():
            return


def simulate_play(
    game: ContinuousGame, policy: AnyPolicy, steps: int, runs: int, seed: int
) -> Paths:
    inner, size = game.inner, game.states.size
    states = np.full((runs, steps + 1, size), np.nan)
    actions = np.full((runs, steps, game.action_box.size), np.nan)
    rewards = np.zeros((runs, steps, len(game.players)))
    terminal = np.zeros(rewards[:, 0].shape)
    for t, step in enumerate(play(inner, policy, np.tile(inner.initial, (runs, 1)), steps, seed)):
        live = ~inner.has_ended(step.states)
        x, u, noise, earned, after = (part[live] for part in step)
        check_outcomes(inner, x, u, noise)
        after = np.where(inner.has_ended(after)[:, None], np.nan, after[:, :size])
        if t + 1 == game.horizon:
            last = inner.derived("last step", lambda: rowwise(inner.stationary.last_step))
            earned, after, paid = last(x, u, noise)
            terminal[live] = game.discount ** (t + 1) * paid
        states[live, t], states[live, t + 1] = x[:, :size], after
        actions[live, t], rewards[live, t] = u, earned
    return Paths(
        states=frozen(states),
        actions=frozen(actions),
        rewards=frozen(rewards),
        returns=frozen(game.discount ** np.arange(steps) @ rewards + terminal),
    )


class Occupancy(NamedTuple):
    """States of play from the start, with weights that turn a mean into a discounted sum."""

    states: Floats
    weights: Floats


def occupancy(game: ContinuousGame, policy: AnyPolicy, samples: int, seed: int) -> Occupancy:
    steps = game.duration.steps_until(1e-4)
    steps = steps if game.horizon else min(steps, _LONGEST)
    weights = game.discount ** np.arange(steps, dtype=float)
    # The second half of the steps stands for all later ones too.
    later = weights[-1] * (game.duration.left(steps - 1) - 1)
    weights[steps // 2 :] *= 1 + later / weights[steps // 2 :].sum()
    random = game.distribution.random
    counts = np.ceil(samples * random * weights / weights.sum()).astype(int).clip(1)
    # Each step's states come from other runs than the last one's, so that few are alike.
    runs = max(counts.max(), _RUNS * random)
    picks = np.split(np.arange(counts.sum()) % runs, counts.cumsum()[:-1])
    played = play(game, policy, np.tile(game.initial, (runs, 1)), steps, seed)
    states = np.concatenate([step.states[pick] for step, pick in zip(played, picks, strict=False)])
    live = ~game.has_ended(states)
    return Occupancy(states[live], np.repeat(weights / counts, counts)[: len(live)][live])


def mean_and_error(samples: Floats) -> tuple[Floats, Floats]:
    """The mean over the first axis, and its standard error."""
    with np.errstate(over="ignore", invalid="ignore"):
        return samples.mean(axis=0), samples.std(axis=0) / math.sqrt(max(len(samples) - 1, 1))
