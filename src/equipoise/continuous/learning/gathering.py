"""Episodes that explore around a policy and keep the constraints."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from equipoise.continuous.game.policies import Network
from equipoise.continuous.learning.guard import Guard
from equipoise.continuous.learning.samples import VIOLATION, Samples, extended
from equipoise.continuous.learning.view import ContinuousView
from equipoise.core.arrays import Floats, shown
from equipoise.core.errors import InputError
from equipoise.learning.learner import episode_seed

_NOISE = 0.1, 0.7  # an episode's noise lies between these, in its unit
_FRESH = 0.7  # the chance of new noise at a step; noise that lasts carries play further


class Gatherer:
    def __init__(self, view: ContinuousView, guard: Guard) -> None:
        self._view, self._guard = view, guard
        self.samples: Samples | None = None

    def gather(
        self, goal: int, length: int, actor: Network | None, rng: np.random.Generator
    ) -> None:
        """Play episodes of at most `length` steps up to step `goal`; at random if no actor."""
        box, seed = self._view.box, episode_seed(rng)
        state, reach = self._view.reset(seed), self._reach(actor)
        while box.open and box.steps < goal:
            rows: list[tuple[object, ...]] = []
            try:
                rows.extend(self._episode(state, min(length, goal - box.steps), actor, reach, rng))
            finally:
                self.samples = extended(self.samples, rows)
            if self.samples is not None and self._refit_is_due(0):
                self._guard.update(self.samples)
            state = self._view.reset()

    def _reach(self, actor: Network | None) -> Floats:
        """The unit of the noise: half the range of an action, or less where the actor uses less."""
        half = self._guard.action_range.width / 2
        if actor is None or self.samples is None:
            return half
        used = np.abs((actor(self.samples.states) - self._guard.anchor) / actor.unit).mean()
        return np.asarray(half * np.clip(2 * used, 0.05, 1))

    def _refit_is_due(self, pending: int) -> bool:
        count = pending + (0 if self.samples is None else len(self.samples.states))
        return count >= max(2 * len(self._view.input_low), 1.5 * self._guard.fitted_to)

    def _episode(
        self,
        state: Floats,
        steps: int,
        actor: Network | None,
        reach: Floats,
        rng: np.random.Generator,
    ) -> Iterator[tuple[object, ...]]:
        view, guard, usual = self._view, self._guard, self._guard.action_range
        size = np.exp(rng.uniform(*np.log(_NOISE)))
        for step in range(steps):
            if not view.box.open:
                return
            if not step or rng.random() < _FRESH:
                noise, anywhere = (
                    size * rng.normal(size=usual.size),
                    usual.at(rng.random(usual.size)),
                )
                share = min(1, 5 * size * rng.random())
            if actor is not None:
                proposal = actor._replace(origin=actor.origin + reach * noise)(state)
            elif (farthest := guard.safe(state, anywhere)) is None:
                proposal = anywhere
            else:  # most random actions are infeasible, and would all land on a limit
                proposal = guard.anchor + share * (farthest - guard.anchor)
            if (action := guard.safe(state, proposal)) is None:
                if step:
                    return  # a dead end: a new episode is the only move that breaks nothing
                raise InputError(f"no action keeps the constraints at the start, {shown(state)}")
            action = view.rounded(action)
            next_state, rewards, limits, ended, truncated = view.step(state, action)
            yield state, action, rewards, next_state, limits, ended, not step
            broken = (limits > VIOLATION).any()
            if ended or truncated or (broken and self._refit_is_due(step + 1)):
                return
            state = next_state
