"""A game behind Gymnasium's interface, which each kind of game fills in, and PettingZoo's."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from pettingzoo import ParallelEnv

from equipoise.core.errors import InputError
from equipoise.core.game import Game

_ByAgent = dict[str, Any]
Payout = tuple[list[float], float, bool]  # each player's reward, the shared one, and if play ended


class GameEnv(gymnasium.Env[Any, Any], ABC):
    """What `as_gymnasium` returns. `player_spaces` holds each player's part of `action_space`."""

    player_spaces: list[gymnasium.Space[Any]]

    def __init__(self, game: Game, discount: float | tuple[float, ...], length: int | None) -> None:
        self.players, self.discount = list(game.players), discount
        self.metadata = {"name": game.name or "game", "render_modes": []}
        self._max_steps, self._steps_left = length or round(5 / (1 - np.max(discount))), 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps_left = self._max_steps
        self._start(self.np_random)
        return self.observe(), self.info(None)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        rewards, shared, terminated, truncated = self.advance(action)
        info = self.info(None) | {"rewards": np.array(rewards)}
        return self.observe(), shared, terminated, truncated, info

    def advance(self, action: Any) -> tuple[list[float], float, bool, bool]:
        """A step's `Payout`, and whether the episode is truncated."""
        if not self._steps_left:
            raise InputError("no episode is running: call reset first")
        rewards, shared, terminated = self._move(action, self.np_random)
        self._steps_left = 0 if terminated else self._steps_left - 1
        return rewards, shared, terminated, not (self._steps_left or terminated)

    def by_player(self) -> ParallelGameEnv:
        return ParallelGameEnv(self)

    def known_constraints(self) -> Callable[..., Any] | None:
        """The game's constraints, as `learn` takes them."""
        return None

    def join(self, actions: Sequence[Any]) -> Any:
        """The joint action of one action per player."""
        return actions

    def _sign(self, *arrays: Any) -> None:
        """Record what tells this game from others, so that no checkpoint mixes two."""
        digest = hashlib.sha256()
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        self.metadata["fingerprint"] = digest.hexdigest()[:16]

    @abstractmethod
    def observe(self) -> Any:
        """The state, as a member of `observation_space` that the caller may keep."""

    @abstractmethod
    def info(self, player: int | None) -> dict[str, Any]:
        """What one player is told besides, or an agent that acts for all."""

    @abstractmethod
    def _start(self, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def _move(self, joint_action: Any, rng: np.random.Generator) -> Payout: ...


class ParallelGameEnv(ParallelEnv):
    """What `as_pettingzoo` returns."""

    render_mode = None

    def __init__(self, joint: GameEnv) -> None:
        self._joint, self.metadata = joint, joint.metadata
        self.possible_agents = list(joint.players)
        self.agents: list[str] = []
        self.state_space = joint.observation_space
        self.observation_spaces = dict.fromkeys(joint.players, self.state_space)
        self.action_spaces = dict(zip(joint.players, joint.player_spaces, strict=True))

    def observation_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.action_spaces[agent]

    def state(self) -> Any:
        return self._joint.observe()

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[_ByAgent, _ByAgent]:
        self._joint.reset(seed=None if seed is None else int(seed))
        self.agents = list(self._joint.players)
        return self._observations(), self._infos()

    def step(self, actions: _ByAgent) -> tuple[_ByAgent, _ByAgent, _ByAgent, _ByAgent, _ByAgent]:
        players = self._joint.players
        try:
            chosen = [actions[agent] for agent in players]
        except KeyError as missing:
            raise InputError(f"step got no action for the agent {missing}") from None
        rewards, _, terminated, truncated = self._joint.advance(self._joint.join(chosen))
        if terminated or truncated:
            self.agents = []
        ends = dict.fromkeys(players, terminated), dict.fromkeys(players, truncated)
        return self._observations(), dict(zip(players, rewards, strict=True)), *ends, self._infos()

    def _observations(self) -> _ByAgent:
        return {agent: self._joint.observe() for agent in self._joint.players}

    def _infos(self) -> _ByAgent:
        return {agent: self._joint.info(i) for i, agent in enumerate(self._joint.players)}
