"""One way to drive both libraries' environments, which counts the steps and names each fault."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from equipoise.core.errors import InputError
from equipoise.core.progress import Budget
from equipoise.learning.result import EnvironmentFailed


class Reply(NamedTuple):
    """`states` holds the state, or each agent's observation; after termination it may be []."""

    states: list[Any]
    infos: list[Any]
    rewards: list[float]
    terminated: bool = False
    truncated: bool = False


class BlackBox:
    """A Gymnasium or PettingZoo parallel environment, of which at most `limit` steps are taken."""

    def __init__(self, env: Any, limit: int) -> None:
        self.limit, self.steps = limit, 0
        self.budget = Budget()
        self.interrupted = False  # Ctrl-C ended play, so a result is wanted at once
        self.abandoned = False  # a second Ctrl-C came while the environment was at work
        self.env = env
        self._agents = _agents(env)
        self._has_state = isinstance(getattr(env, "state_space", None), Discrete | Box)
        if self._agents is None:
            self.players = ["agent"]
            self.state_spaces, self.action_spaces = [env.observation_space], [env.action_space]
        else:
            self.players = list(map(str, self._agents))
            self.action_spaces = [env.action_space(agent) for agent in self._agents]
            self.state_spaces = (
                [env.state_space]
                if self._has_state
                else [env.observation_space(agent) for agent in self._agents]
            )
        self.metadata: Mapping[str, Any] = getattr(env, "metadata", None) or {}
        self.kind = _kind(self.state_spaces, self.action_spaces)

    @property
    def open(self) -> bool:
        """Whether another step may be taken."""
        return self.steps < self.limit and not self.budget.spent

    def reset(self, seed: int | None = None) -> Reply:
        observations, infos = self._call("reset", 2, seed=seed)
        if self._agents is None:
            return Reply([observations], [infos], [])
        return Reply(self._states(observations), self._infos(infos), [])

    def step(self, actions: list[Any]) -> Reply:
        """Play one action per player."""
        self.steps += 1
        agents = self._agents
        if agents is None:
            seen, reward, terminated, truncated, info = self._call("step", 5, actions[0])
            ends = self._flag(terminated), self._flag(truncated)
            return Reply([seen], [info], [self._reward(reward)], *ends)
        seen, paid, ended, cut, infos = self._call(
            "step", 5, dict(zip(agents, actions, strict=True))
        )
        rewards = list(map(self._reward, self._each("reward", paid)))
        ended = list(map(self._flag, self._each("termination", ended)))
        cut = list(map(self._flag, self._each("truncation", cut)))
        terminated, truncated = any(ended), any(cut)
        if (terminated or truncated) and not all(map(max, ended, cut)):
            raise self.fault("some agents left before the others, which learn does not support")
        states = []
        if not terminated:
            states = self._states(seen)
        else:  # the last state is of use, but an environment need not have one
            with contextlib.suppress(EnvironmentFailed):
                states = self._states(seen)
        return Reply(states, self._infos(infos), rewards, terminated, truncated)

    def fault(self, cause: str) -> EnvironmentFailed:
        return EnvironmentFailed(f"the environment failed at step {self.steps:,}: {cause}")

    def _call(self, method: str, length: int | None, *arguments: Any, **keywords: Any) -> Any:
        try:
            answer = getattr(self.env, method)(*arguments, **keywords)
        except KeyboardInterrupt:
            self.abandoned = True
            raise
        except Exception as error:
            raise self.fault(f"{method} raised {type(error).__name__}: {error}") from error
        if length and not (isinstance(answer, tuple | list) and len(answer) == length):
            raise self.fault(f"{method} must return {length} values, not {answer!r:.200}")
        return answer

    def _each(self, what: str, by_agent: Any) -> list[Any]:
        try:
            return [by_agent[agent] for agent in self._agents or ()]
        except (LookupError, TypeError):
            raise self.fault(
                f"each agent needs its {what}, but it gave {by_agent!r:.200}"
            ) from None

    def _states(self, observations: Any) -> list[Any]:
        if self._has_state:
            return [self._call("state", None)]
        return self._each("observation", observations)

    def _infos(self, infos: Any) -> list[Any]:
        if not isinstance(infos, dict):
            return []
        return [infos.get(agent, infos) for agent in self._agents or ()]

    def _reward(self, given: Any) -> float:
        try:
            reward = given if type(given) is float else float(np.asarray(given).item())
        except (TypeError, ValueError):
            raise self.fault(f"a reward must be one number, not {given!r:.200}") from None
        if not math.isfinite(reward):
            raise self.fault(f"a reward is {reward}")
        return reward

    def _flag(self, given: Any) -> bool:
        try:
            return bool(given)
        except ValueError:
            raise self.fault(f"an episode's end must be one flag, not {given!r:.200}") from None


def _kind(states: list[gymnasium.Space], actions: list[gymnasium.Space]) -> str:
    if all(isinstance(space, Box) for space in states + actions):
        return "continuous"
    tabular = all(isinstance(space, Discrete) for space in states)
    if tabular and all(isinstance(space, Discrete | MultiDiscrete) for space in actions):
        return "finite"
    seen, played = (
        ", ".join(dict.fromkeys(f"{space!s:.100}" for space in own)) for own in (states, actions)
    )
    raise InputError(
        f"learn does not support the observation space {seen} with the action space {played}: "
        f"both must be Discrete, or both Box"
    )


def _agents(env: Any) -> list[Any] | None:
    """The agents of a PettingZoo parallel environment; None for a Gymnasium one."""
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise InputError("learn takes one environment, not a vector of them")
    if isinstance(getattr(env, "action_space", None), gymnasium.Space):
        return None
    if hasattr(env, "agent_iter"):
        raise InputError("learn takes PettingZoo's parallel form: use parallel_env(), not env()")
    if getattr(env, "possible_agents", None) and callable(getattr(env, "action_space", None)):
        return list(env.possible_agents)
    raise InputError(
        f"learn takes a Gymnasium or PettingZoo parallel environment, not {type(env).__name__}; "
        f"as_pettingzoo(game) makes one from a game"
    )
