"""A black box seen as a state vector and an action vector, and the steps taken in it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete

from equipoise.continuous.game.modes import Modes
from equipoise.core.arrays import Arrays, Floats
from equipoise.core.errors import InputError
from equipoise.learning.blackbox import BlackBox, Reply

MAX_DIMENSIONS = 100
MAX_MODES = 500
VIOLATION = 1e-9  # a constraint's value above this is more than rounding
_UNBOUNDED = 1e30  # environments write "no limit" as the largest 32-bit number
_SAVED_NAMES = "states", "actions", "rewards", "following", "limits", "ended", "first"


class Samples(NamedTuple):
    """A row per step. `constraints` is `info["constraints"]`; `first` marks an episode's start."""

    states: Floats
    actions: Floats
    rewards: Floats
    next_state: Floats
    constraints: Floats
    ended: np.ndarray
    first: np.ndarray

    @property
    def inputs(self) -> Floats:
        return np.hstack([self.states, self.actions])

    @property
    def broken(self) -> np.ndarray:
        return np.asarray((self.constraints > VIOLATION).any(axis=1))

    def where(self, chosen: np.ndarray | slice) -> Samples:
        return Samples(*(column[chosen] for column in self))


class FlatEnvironment:
    """The state is the observation that all agents share, or else their observations end to end.

    With a `horizon`, the state has the step as one more entry, and the last step ends play.

    Attributes:
        observed_size: The entries of the state without that step.
        modes: The numbering of the states, if all are `Discrete`.
        sizes: How many of the action's entries each player owns.
        state, first_state: Where play is now, and where one episode began.
        kept: How many of the first steps go into `samples`.
    """

    def __init__(self, box: BlackBox, kept: float = math.inf, horizon: int | None = None) -> None:
        self.box, self.kept, self.horizon = box, kept, horizon
        self._boxes = [own for own in box.state_spaces + box.action_spaces if isinstance(own, Box)]
        for space in self._boxes:
            if space.dtype.kind != "f" or math.prod(space.shape) > MAX_DIMENSIONS:
                raise InputError(
                    f"learn does not support the space {space!s:.100}: a Box must hold "
                    f"at most {MAX_DIMENSIONS} floating-point numbers"
                )
        first, *others = observations = box.reset(seed=0).states
        # Whole numbers are too often equal by chance to show that they are one observation.
        alike = all(isinstance(own, Box) and own == box.state_spaces[0] for own in box.state_spaces)
        self._shared = alike and all(np.array_equal(first, other) for other in others)
        self.state_low, self.state_high = _limits(box.state_spaces[: 1 if self._shared else None])
        self.observed_size, self.modes = len(self.state_low), None
        if horizon is not None:
            self.state_low = np.append(self.state_low, 0)
            self.state_high = np.append(self.state_high, horizon)
        if all(isinstance(space, Discrete) for space in box.state_spaces):
            sizes = (
                self.state_high
                - self.state_low
                + (np.arange(len(self.state_low)) < self.observed_size)
            )
            self.modes = Modes(self.state_low, sizes)
            if self.modes.total > MAX_MODES:
                raise InputError(
                    f"with Box actions, learn takes at most {MAX_MODES} Discrete states, counting "
                    f"each step of a horizon apart, not {self.modes.total:,.0f}; if their numbers "
                    f"measure something, observe them in a Box"
                )
        self.action_low, self.action_high = _limits(box.action_spaces)
        self.input_low = np.concatenate([self.state_low, self.action_low])
        self.sizes = [math.prod(space.shape) for space in box.action_spaces]
        self._cuts = np.cumsum([0, *self.sizes]).tolist()
        self.state = self.first_state = self._state(observations, 0)
        self._starting = True
        self._constraint_count: int | None = None
        self._samples: Samples | None = None
        self._new_rows: list[tuple[object, ...]] = []

    @property
    def precision(self) -> float:
        """The relative rounding of the coarsest space."""
        return max(float(np.finfo(space.dtype).eps) for space in self._boxes)

    @property
    def rows(self) -> int:
        """The number of `samples`."""
        return len(self._new_rows) + (0 if self._samples is None else len(self._samples.states))

    @property
    def samples(self) -> Samples | None:
        if self._new_rows:
            columns = map(np.array, zip(*self._new_rows, strict=True))
            if self._samples is not None:
                columns = map(np.concatenate, zip(self._samples, columns, strict=True))
            self._samples, self._new_rows = Samples(*columns), []
        return self._samples

    def memory(self) -> Arrays:
        return dict(zip(_SAVED_NAMES, self.samples or (), strict=False))

    def recall(self, memory: Arrays) -> None:
        if "states" in memory:
            self._samples = Samples(*(memory[name] for name in _SAVED_NAMES))
            self._constraint_count = self._samples.constraints.shape[1]

    def reset(self, seed: int | None = None) -> None:
        self.state, self._starting = self._state(self.box.reset(seed).states, 0), True

    def rounded(self, action: Floats) -> Floats:
        """The action as the environment will get it."""
        return np.concatenate(self._split(action), axis=None, dtype=float)

    def step(self, action: Floats) -> tuple[Reply, Floats]:
        """Move `state` on. The array is `info["constraints"]`, empty where there is none."""
        reply = self.box.step(self._split(action))
        step = self.state[-1] + 1
        next_state = self._state(reply.states, step) if reply.states else self.state
        if step == self.horizon:
            reply = reply._replace(terminated=True)
        elif self.horizon is not None and reply.truncated and not reply.terminated:
            raise InputError(
                f"the horizon is {self.horizon}, but an episode was truncated at {step:.0f}"
            )
        reported = self._constraints(reply)
        if self.box.steps <= self.kept:
            row = self.state, action, reply.rewards, next_state, reported
            self._new_rows.append((*row, reply.terminated, self._starting))
        self.state, self._starting = next_state, False
        return reply, reported

    def _split(self, action: Floats) -> list[Any]:
        places = zip(self._cuts, self._cuts[1:], self.box.action_spaces, strict=False)
        return [action[a:b].astype(space.dtype).reshape(space.shape) for a, b, space in places]

    def _state(self, observations: list[Any], step: float) -> Floats:
        state = self._observed(observations)
        return state if self.horizon is None else np.append(state, step)

    def _observed(self, observations: list[Any]) -> Floats:
        parts = [
            self._vector("the state", seen, space.shape)
            for seen, space in zip(observations, self.box.state_spaces, strict=True)
        ]
        for part, space in zip(parts, self.box.state_spaces, strict=True):
            if isinstance(space, Discrete) and part != part.round().clip(*_ends(space)):
                raise self.box.fault(f"the state {part[0]:g} is outside its space, {space}")
        if not self._shared:
            return np.concatenate(parts)
        if any((part != parts[0]).any() for part in parts[1:]):
            raise self.box.fault(
                "the agents observed the same at first and no longer do; "
                "give the environment a state() and a state_space"
            )
        return parts[0]

    def _constraints(self, reply: Reply) -> Floats:
        parts = [
            self._vector('info["constraints"]', info["constraints"], None)
            for info in reply.infos
            if isinstance(info, dict) and "constraints" in info
        ]
        limits = parts[0] if len(parts) == 1 else np.concatenate([[], *parts])
        if (count := self._constraint_count) not in (None, len(limits)):
            raise self.box.fault(
                f'info["constraints"] has {len(limits)} values, and had {count} before'
            )
        self._constraint_count = len(limits)
        return limits

    def _vector(self, what: str, given: Any, shape: tuple[int, ...] | None) -> Floats:
        try:
            vector = np.array(given, float)
        except (TypeError, ValueError):
            raise self.box.fault(f"{what} must hold numbers, not {given!r:.200}") from None
        if shape not in (None, vector.shape):
            raise self.box.fault(f"{what} has the shape {vector.shape}, not {shape}")
        if not np.isfinite(vector).all():
            raise self.box.fault(f"{what} is not finite: {vector}")
        return vector.ravel()


def _ends(space: Any) -> tuple[Any, Any]:
    if isinstance(space, Discrete):
        return space.start, space.start + space.n - 1
    return space.low, space.high


def _limits(spaces: list[Any]) -> tuple[Floats, Floats]:
    ends = zip(*map(_ends, spaces), strict=True)
    low, high = (np.concatenate(own, axis=None, dtype=float) for own in ends)
    return np.where(low > -_UNBOUNDED, low, -np.inf), np.where(high < _UNBOUNDED, high, np.inf)
