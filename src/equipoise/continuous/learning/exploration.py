"""Episodes that explore, through the safety filter.

Most play a policy with noise, which refines the model where it matters. Noise does not get far, so
scouts play other rules: those of many random ones that the model expects to reach new states.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from equipoise.continuous.game.policies import AnyRule
from equipoise.continuous.learning.flattened import VIOLATION
from equipoise.continuous.learning.forecasts import Forecaster
from equipoise.continuous.learning.regression import standard_units
from equipoise.continuous.learning.safety_filter import SafetyFilter
from equipoise.continuous.learning.tabular import TabularFit
from equipoise.core.arrays import Floats, shown
from equipoise.core.errors import InputError
from equipoise.learning.learner import episode_seed


class _Settings(NamedTuple):
    noise: tuple[float, float] = 0.1, 0.7  # an episode's lies between these, in its unit
    fresh: float = 0.7  # the chance of new noise at a step; noise that lasts carries play further
    least_unit: float = 0.05  # of half an action's range
    scouting: float = 0.3  # the most that scouts take of a round
    landmarks: int = 400  # samples from which novelty is measured
    novel: float = 2.0  # times the distance at which the loneliest samples lie from the others
    leash: float = 1.0  # how many of their ranges a scout may pass the samples, where no limit is
    max_steps: int = 300  # of a scout's forecast


_SETTINGS = _Settings()
Proposer = Callable[[Floats], Floats | None]  # None ends the episode


def play(safety: SafetyFilter, steps: int, propose: Proposer, exploring: bool = True) -> bool:
    """Go on with an episode for at most so many steps; False if the run's end cut it short."""
    env = safety.env
    for step in range(steps):
        if not env.box.open:
            return False
        if (proposal := propose(env.state)) is None:
            break
        if (action := safety.safe(env.state, proposal, exploring)) is None:
            if step:
                break  # a dead end: a new episode is the only move that breaks nothing
            raise InputError(f"no action keeps the constraints at the start, {shown(env.state)}")
        reply, constraints = env.step(env.rounded(action))
        contradicted = exploring and (constraints > VIOLATION).any() and safety.refit_is_due
        if reply.terminated or reply.truncated or contradicted:
            break
    if exploring and safety.refit_is_due:
        safety.update(env.samples)
    return True


def explore(
    safety: SafetyFilter, goal: int, length: int, rule: AnyRule | None, rng: np.random.Generator
) -> None:
    """Play episodes of at most `length` steps up to step `goal`; at random if there is no rule."""
    env, unit = safety.env, safety.action_range.width / 2
    if rule is not None and env.samples is not None:  # less noise where the rule does less
        used = abs(rule(env.samples.states) - safety.anchor) / (safety.action_range.span / 2)
        unit = unit * np.clip(2 * used.mean(), _SETTINGS.least_unit, 1)
    while env.box.open and env.box.steps < goal:
        env.reset(episode_seed(rng))
        play(safety, min(length, goal - env.box.steps), _noisy(safety, rule, unit, rng))


def scout(forecaster: Forecaster, goal: int, length: int, rng: np.random.Generator) -> None:
    """Spend a share of the steps up to `goal` on rules that lead somewhere new, if any do."""
    safety, fitted, env = forecaster.safety, forecaster.fitted, forecaster.safety.env
    goal = env.box.steps + round(_SETTINGS.scouting * (goal - env.box.steps))
    if isinstance(fitted, TabularFit):
        rule = fitted.optimum(safety, forecaster.discount, rng, curious=True)
        explore(safety, goal, length, rule, rng)
        return
    seen = np.vstack([fitted.samples.states, fitted.samples.next_state])
    scale, spans = standard_units(seen)[1], _SETTINGS.leash * np.ptp(seen, axis=0)
    low = np.where(np.isfinite(env.state_low), -np.inf, seen.min(axis=0) - spans)
    high = np.where(np.isfinite(env.state_high), np.inf, seen.max(axis=0) + spans)
    chosen = rng.permutation(fitted.samples.next_state)[: 2 * _SETTINGS.landmarks] / scale
    landmarks, others = np.array_split(chosen, 2)
    usual = np.quantile(cdist(others, landmarks).min(axis=1), 0.99)
    rules = forecaster.random_rules(rng)
    x = np.tile(rng.choice(forecaster.starts, 2), (len(rules.offsets), 1, 1))
    _, states, alive = zip(
        *forecaster.paths(rules, x, min(length, _SETTINGS.max_steps)), strict=True
    )
    some = slice(None, None, -(-len(states) // 40))
    places, weights = np.array(states[some]) / scale, np.array(alive[some])
    distances = np.full(weights.size, np.inf)
    while env.box.open and env.box.steps < goal:
        nearest = cdist(places.reshape(weights.size, -1), landmarks).min(axis=1)
        distances = np.minimum(distances, nearest)
        novelty = (distances.reshape(weights.shape) * weights).max(axis=0).mean(axis=1)
        if novelty[best := novelty.argmax()] <= _SETTINGS.novel * usual:
            return
        noisy = _noisy(safety, rules.only(best), safety.action_range.width / 8, rng)
        weights[:, best], visited = 0, list[Floats]()

        def leashed(
            x: Floats, noisy: Proposer = noisy, visited: list[Floats] = visited
        ) -> Floats | None:
            visited.append(x)
            return None if len(visited) > 1 and ((x < low) | (x > high)).any() else noisy(x)

        env.reset(episode_seed(rng))
        play(safety, length, leashed)
        landmarks = np.array([env.state, *visited]) / scale


def _noisy(
    safety: SafetyFilter, rule: AnyRule | None, unit: Floats, rng: np.random.Generator
) -> Proposer:
    usual, size = safety.action_range, np.exp(rng.uniform(*np.log(_SETTINGS.noise)))
    drawn = None

    def propose(x: Floats) -> Floats:
        nonlocal drawn
        if drawn is None or rng.random() < _SETTINGS.fresh:
            anywhere, share = usual.at(rng.random(usual.size)), min(1, 5 * size * rng.random())
            drawn = size * rng.normal(size=usual.size), anywhere, share
        noise, anywhere, share = drawn
        if rule is not None:  # a proposal far past a limit would swallow the noise
            return np.asarray(safety.projected(x[None], rule(x)[None])[0] + unit * noise)
        if (farthest := safety.safe(x, anywhere)) is None:
            return np.asarray(anywhere)
        # Most random actions are infeasible, and would all land on a limit.
        return np.asarray(safety.anchor + share * (farthest - safety.anchor))

    return propose
