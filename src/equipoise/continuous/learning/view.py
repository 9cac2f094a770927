"""A black box seen as a state vector and an action vector."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.errors import InputError
from equipoise.learning.blackbox import BlackBox, Reply

MAX_DIMENSIONS = 100
_UNBOUNDED = 1e30  # environments write "no limit" as the largest 32-bit number


class Move(NamedTuple):
    """One step. `limits` is `info["constraints"]`, empty where there is none."""

    next_state: Floats
    rewards: list[float]
    limits: Floats
    terminated: bool
    truncated: bool


class ContinuousView:
    """The state is the observation that all agents share, or else their observations end to end.

    Attributes
    ----------
    sizes
        How many of the action's entries each player owns.
    limit_count
        The length of `info["constraints"]`, once a step has shown it.
    """

    def __init__(self, box: BlackBox) -> None:
        self.box = box
        for space in box.view_spaces + box.action_spaces:
            if space.dtype.kind != "f" or math.prod(space.shape) > MAX_DIMENSIONS:
                raise InputError(
                    f"learn does not support the space {space!s:.100}: a Box must hold "
                    f"at most {MAX_DIMENSIONS} floating-point numbers"
                )
        first, *others = views = box.reset(seed=0).views
        self._shared = all(space == box.view_spaces[0] for space in box.view_spaces) and all(
            np.array_equal(first, other) for other in others
        )
        self.state_low, self.state_high = _limits(box.view_spaces[: 1 if self._shared else None])
        self.action_low, self.action_high = _limits(box.action_spaces)
        self.input_low = np.concatenate([self.state_low, self.action_low])
        self.sizes = [math.prod(space.shape) for space in box.action_spaces]
        self._cuts = np.cumsum([0, *self.sizes]).tolist()
        self.limit_count: int | None = None
        self.first_state = self._state(views)

    @property
    def precision(self) -> float:
        """The relative rounding of the coarsest space."""
        spaces = self.box.view_spaces + self.box.action_spaces
        return max(float(np.finfo(space.dtype).eps) for space in spaces)

    def reset(self, seed: int | None = None) -> Floats:
        return self._state(self.box.reset(seed).views)

    def rounded(self, action: Floats) -> Floats:
        """The action as the environment will get it."""
        return np.concatenate(self._split(action), axis=None, dtype=float)

    def step(self, state: Floats, action: Floats) -> Move:
        reply = self.box.step(self._split(action))
        next_state = self._state(reply.views) if reply.views else state
        return Move(next_state, reply.rewards, self._limits(reply), *reply[3:])

    def _split(self, action: Floats) -> list[Any]:
        places = zip(self._cuts, self._cuts[1:], self.box.action_spaces, strict=False)
        return [action[a:b].astype(space.dtype).reshape(space.shape) for a, b, space in places]

    def _state(self, views: list[Any]) -> Floats:
        parts = [
            self._vector("the state", seen, space.shape)
            for seen, space in zip(views, self.box.view_spaces, strict=True)
        ]
        if not self._shared:
            return np.concatenate(parts)
        if any((part != parts[0]).any() for part in parts[1:]):
            raise self.box.fault(
                "the agents observed the same at first and no longer do; "
                "give the environment a state() and a state_space"
            )
        return parts[0]

    def _limits(self, reply: Reply) -> Floats:
        parts = [
            self._vector('info["constraints"]', info["constraints"], None)
            for info in reply.infos
            if isinstance(info, dict) and "constraints" in info
        ]
        limits = parts[0] if len(parts) == 1 else np.concatenate([[], *parts])
        if self.limit_count not in (None, len(limits)):
            raise self.box.fault(
                f'info["constraints"] has {len(limits)} values, and had {self.limit_count} before'
            )
        self.limit_count = len(limits)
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


def _limits(spaces: list[Any]) -> tuple[Floats, Floats]:
    low = np.concatenate([space.low for space in spaces], axis=None, dtype=float)
    high = np.concatenate([space.high for space in spaces], axis=None, dtype=float)
    return np.where(low > -_UNBOUNDED, low, -np.inf), np.where(high < _UNBOUNDED, high, np.inf)
