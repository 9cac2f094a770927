"""A game that is played one step at a time, whichever library's interface it wears."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from equipoise.core.errors import InputError
from equipoise.core.game import Game


class Outcome(NamedTuple):
    rewards: list[float]
    shared_reward: float
    terminated: bool


class Play(ABC):
    """The state of one episode, and the rules that move it."""

    state_space: Space[Any]
    action_spaces: list[Space[Any]]
    joint_space: Space[Any]

    def __init__(self, game: Game, discount: float, max_steps: int | None) -> None:
        self.players = list(game.players)
        self.max_steps = max_steps or round(5 / (1 - discount))
        self.metadata: dict[str, Any] = {"name": game.name or "game", "render_modes": []}
        self._steps_left = 0

    def reset(self, rng: np.random.Generator) -> None:
        self._steps_left = self.max_steps
        self._start(rng)

    def step(self, joint_action: Any, rng: np.random.Generator) -> tuple[Outcome, bool]:
        """What the players get, and whether the episode is truncated."""
        if not self._steps_left:
            raise InputError("no episode is running: call reset first")
        outcome = self._move(joint_action, rng)
        self._steps_left = 0 if outcome.terminated else self._steps_left - 1
        return outcome, not (self._steps_left or outcome.terminated)

    def _sign(self, *arrays: Any) -> None:
        """Record what tells this game from others, so that no checkpoint mixes two."""
        digest = hashlib.sha256()
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        self.metadata["fingerprint"] = digest.hexdigest()[:16]

    @abstractmethod
    def observe(self) -> Any:
        """The state, as a member of `state_space` that the caller may keep."""

    @abstractmethod
    def join(self, actions: Sequence[Any]) -> Any:
        """The joint action of one action per player."""

    @abstractmethod
    def info(self, player: int | None) -> dict[str, Any]:
        """What one player is told besides, or an agent that acts for all."""

    @abstractmethod
    def _start(self, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def _move(self, joint_action: Any, rng: np.random.Generator) -> Outcome: ...
