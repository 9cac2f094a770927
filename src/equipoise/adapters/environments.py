"""The two libraries' interfaces, each around a `Play`."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from pettingzoo import ParallelEnv

from equipoise.adapters.play import Play
from equipoise.core.errors import InputError

_ByAgent = dict[str, Any]


class GameEnv(gymnasium.Env[Any, Any]):
    """What `as_gymnasium` returns."""

    def __init__(self, play: Play) -> None:
        self._play = play
        self.metadata = play.metadata
        self.observation_space = play.state_space
        self.action_space = play.joint_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._play.reset(self.np_random)
        return self._play.observe(), self._play.info(None)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        outcome, truncated = self._play.step(action, self.np_random)
        info = self._play.info(None)
        info["rewards"] = np.array(outcome.rewards)
        return self._play.observe(), outcome.shared_reward, outcome.terminated, truncated, info


class ParallelGameEnv(ParallelEnv):
    """What `as_pettingzoo` returns."""

    render_mode = None

    def __init__(self, play: Play) -> None:
        self._play = play
        self._rng = np.random.default_rng()
        self.metadata = play.metadata
        self.possible_agents = list(play.players)
        self.agents: list[str] = []
        self.state_space = play.state_space
        self.observation_spaces = dict.fromkeys(play.players, play.state_space)
        self.action_spaces = dict(zip(play.players, play.action_spaces, strict=True))

    def observation_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.action_spaces[agent]

    def state(self) -> Any:
        return self._play.observe()

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[_ByAgent, _ByAgent]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._play.reset(self._rng)
        self.agents = list(self._play.players)
        return self._observations(), self._infos()

    def step(self, actions: _ByAgent) -> tuple[_ByAgent, _ByAgent, _ByAgent, _ByAgent, _ByAgent]:
        players = self._play.players
        try:
            chosen = [actions[agent] for agent in players]
        except KeyError as missing:
            raise InputError(f"step got no action for the agent {missing}") from None
        outcome, truncated = self._play.step(self._play.join(chosen), self._rng)
        if outcome.terminated or truncated:
            self.agents = []
        return (
            self._observations(),
            dict(zip(players, outcome.rewards, strict=True)),
            dict.fromkeys(players, outcome.terminated),
            dict.fromkeys(players, truncated),
            self._infos(),
        )

    def _observations(self) -> _ByAgent:
        return {agent: self._play.observe() for agent in self._play.players}

    def _infos(self) -> _ByAgent:
        return {agent: self._play.info(i) for i, agent in enumerate(self._play.players)}
