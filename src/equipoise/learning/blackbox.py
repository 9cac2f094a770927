"""One way to drive both libraries' environments, which counts the steps and names each fault."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Space

from equipoise.core.errors import InputError
from equipoise.core.progress import Budget
from equipoise.learning.result import EnvironmentFailed
from equipoise.learning.spaces import MASK, Observer, counting_observer, vector_observer


class Reply(NamedTuple):
    """`states` holds the state, or each agent's observation; after termination it may be [].

    An action mask is in `infos`, also where the environment gave it in an observation.
    """

    states: list[Any]
    infos: list[Any]
    rewards: list[float]
    terminated: bool = False
    truncated: bool = False


class BlackBox:
    """A Gymnasium or PettingZoo parallel environment, of which at most `limit` steps are taken.

    Each of `state_spaces` is a `Discrete` or a `Box`, to which `observers` bring any other space.
    """

    def __init__(self, env: Any, limit: int) -> None:
        self.limit, self.steps = limit, 0
        self.budget = Budget()
        self.interrupted = False  # Ctrl-C ended play, so a result is wanted at once
        self.abandoned = False  # a second Ctrl-C came while the environment was at work
        self.env = env
        self._agents = _agents(env)
        state = None
        if self._agents is None:
            self.players = ["agent"]
            observed, self.action_spaces = [env.observation_space], [env.action_space]
        else:
            self.players = list(map(str, self._agents))
            self.action_spaces = [env.action_space(agent) for agent in self._agents]
            if not isinstance(state := getattr(env, "state_space", None), Space):
                state = None
            observed = []
            # With a state, an environment need not describe its observations.
            with contextlib.suppress(*(Exception,) * (state is not None)):
                observed = [env.observation_space(agent) for agent in self._agents]
        self.metadata: Mapping[str, Any] = getattr(env, "metadata", None) or {}
        self.kind, self._has_state, self.observers = _view(state, observed, self.action_spaces)
        self.state_spaces: list[Any] = [observer.space for observer in self.observers]
        self._masked = [place for place, space in enumerate(observed) if Observer(space).masked]

    @property
    def open(self) -> bool:
        """Whether another step may be taken."""
        return self.steps < self.limit and not self.budget.spent

    def reset(self, seed: int | None = None) -> Reply:
        observations, infos = self._call("reset", 2, seed=seed)
        if self._agents is None:
            observations, infos = [observations], [infos]
        return Reply(self._states(observations), self._infos(infos, observations), [])

    def step(self, actions: list[Any]) -> Reply:
        """Play one action per player."""
        self.steps += 1
        agents = self._agents
        if agents is None:
            seen, reward, ended, cut, info = self._call("step", 5, actions[0])
            seen, infos, rewards = [seen], [info], [self._reward(reward)]
            terminated, truncated = self._flag(ended), self._flag(cut)
        else:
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
        infos = self._infos(infos, None if terminated else seen)
        return Reply(states, infos, rewards, terminated, truncated)

    def reported(self, reply: Reply, name: str) -> float:
        """`info[name]`, on which the agents agree, or one agent's `info[key]` as `key_agent`."""
        infos = [own if isinstance(own, Mapping) else {} for own in reply.infos]
        given = [info[name] for info in infos if name in info] or [
            info[key]
            for player, info in zip(self.players, infos, strict=True)
            if (key := name.removesuffix(f"_{player}")) in info
        ]
        if not given:
            raise self.fault(f"Cost({name!r}) needs info[{name!r}], but info has {list(infos[0])}")
        amounts = {self._reward(own, f"info[{name!r}]") for own in given}
        if len(amounts) > 1:
            raise self.fault(
                f"the agents' info[{name!r}] differ; name one agent's, "
                f"as in Cost('{name}_{self.players[0]}')"
            )
        return amounts.pop()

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
            return [by_agent[agent] for agent in self._agents or (0,)]
        except (LookupError, TypeError):
            raise self.fault(
                f"each agent needs its {what}, but it gave {by_agent!r:.200}"
            ) from None

    def _states(self, observations: Any) -> list[Any]:
        if self._has_state:
            given = [self._call("state", None)]
        else:
            given = self._each("observation", observations)
        try:
            return [own.state(seen) for own, seen in zip(self.observers, given, strict=True)]
        except (LookupError, TypeError, ValueError):
            shown = given[0] if len(given) == 1 else given
            raise self.fault(f"the observation {shown!r:.200} is outside its space") from None

    def _infos(self, infos: Any, observations: Any) -> list[Any]:
        if self._agents is not None:
            infos = infos if isinstance(infos, dict) else {}
            infos = [infos.get(agent, infos) for agent in self._agents]
        for place in () if observations is None else self._masked:
            seen, info = self._each("observation", observations)[place], infos[place]
            if not isinstance(seen, Mapping) or MASK not in seen:
                raise self.fault(f"the observation {seen!r:.200} lacks its {MASK}")
            infos[place] = {**(info if isinstance(info, dict) else {}), MASK: seen[MASK]}
        return list(infos)

    def _reward(self, given: Any, what: str = "a reward") -> float:
        try:
            reward = given if type(given) is float else float(np.asarray(given).item())
        except (TypeError, ValueError):
            raise self.fault(f"{what} must be one number, not {given!r:.200}") from None
        if not math.isfinite(reward):
            raise self.fault(f"{what} is {reward}")
        return reward

    def _flag(self, given: Any) -> bool:
        try:
            return bool(given)
        except ValueError:
            raise self.fault(f"an episode's end must be one flag, not {given!r:.200}") from None


def _view(
    state: Space | None, observations: list[Space], actions: list[Space]
) -> tuple[str, bool, list[Observer]]:
    """The kind of game, whether `state()` is read, and how.

    The actions decide the kind. A `state()` is preferred wherever that kind's learner can use it.
    """
    finite = all(isinstance(space, Discrete | MultiDiscrete) for space in actions)
    if finite or all(isinstance(space, Box) for space in actions):
        sources = [(False, observations)] if observations else []
        if state is not None:
            # Even a Box of whole numbers has far more members than the observations have.
            sources.insert(finite and isinstance(state, Box), (True, [state]))
        for has_state, given in sources:
            found = list(filter(None, map(counting_observer if finite else vector_observer, given)))
            if len(found) == len(given):
                return "finite" if finite else "continuous", has_state, found
    shown = observations if state is None else [state, *observations]
    seen, played = (
        ", ".join(dict.fromkeys(f"{space!s:.100}" for space in own)) for own in (shown, actions)
    )
    raise InputError(
        f"learn does not support the observation space {seen} with the action space {played}: "
        f"it takes Discrete actions with observations of a few whole numbers, "
        f"or Box actions with observations of any numbers"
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
