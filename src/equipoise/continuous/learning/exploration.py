"""Episodes that explore by noise around a policy, through the safety filter."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.continuous.game.policies import Network
from equipoise.continuous.learning.flattened import VIOLATION
from equipoise.continuous.learning.safety_filter import SafetyFilter
from equipoise.core.arrays import Floats, shown
from equipoise.core.errors import InputError
from equipoise.learning.learner import episode_seed


class _Settings(NamedTuple):
    noise: tuple[float, float] = 0.1, 0.7  # an episode's lies between these, in its unit
    fresh: float = 0.7  # the chance of new noise at a step; noise that lasts carries play further
    least_unit: float = 0.05  # of half an action's range


_SETTINGS = _Settings()


def explore(
    safety: SafetyFilter, goal: int, length: int, actor: Network | None, rng: np.random.Generator
) -> None:
    """Play episodes of at most `length` steps up to step `goal`; at random if no actor."""
    env, unit = safety.env, safety.action_range.width / 2
    if actor is not None and env.samples is not None:  # less noise where the actor does less
        used = np.abs((actor(env.samples.states) - safety.anchor) / actor.unit).mean()
        unit = unit * np.clip(2 * used, _SETTINGS.least_unit, 1)
    env.reset(episode_seed(rng))
    while env.box.open and env.box.steps < goal:
        _episode(safety, min(length, goal - env.box.steps), actor, unit, rng)
        if safety.refit_is_due:
            safety.update(env.samples)
        env.reset()


def _episode(
    safety: SafetyFilter, steps: int, actor: Network | None, unit: Floats, rng: np.random.Generator
) -> None:
    env, usual = safety.env, safety.action_range
    size = np.exp(rng.uniform(*np.log(_SETTINGS.noise)))
    for step in range(steps):
        if not step or rng.random() < _SETTINGS.fresh:
            noise, anywhere = size * rng.normal(size=usual.size), usual.at(rng.random(usual.size))
            share = min(1, 5 * size * rng.random())
        if actor is not None:
            proposal = actor._replace(origin=actor.origin + unit * noise)(env.state)
        elif (farthest := safety.safe(env.state, anywhere)) is None:
            proposal = anywhere
        else:  # most random actions are infeasible, and would all land on a limit
            proposal = safety.anchor + share * (farthest - safety.anchor)
        if (action := safety.safe(env.state, proposal)) is None:
            if step:
                return  # a dead end: a new episode is the only move that breaks nothing
            raise InputError(f"no action keeps the constraints at the start, {shown(env.state)}")
        reply, constraints = env.step(env.rounded(action))
        contradicted = (constraints > VIOLATION).any() and safety.refit_is_due
        if reply.terminated or reply.truncated or contradicted or not env.box.open:
            return
