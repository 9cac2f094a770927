"""A black box seen as numbered states and joint actions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from equipoise.core.errors import InputError
from equipoise.finite.learning.tally import check_rows
from equipoise.learning.blackbox import BlackBox, Reply
from equipoise.learning.spaces import MASK


class Renumbered(Exception):
    """The agents turn out to observe different things, so the states have new numbers."""


class TabularEnvironment:
    """The state is the observation that all agents share, or else their observations in C order.

    Attributes:
        axes: The sizes of the joint action's axes: one per player, or a `MultiDiscrete` space's.
        joint: Whether the state is the agents' observations together.
        horizon, shown: With a horizon, the `shown` state s at step t has the number t * shown + s,
            and the last step ends play. So rewards and moves may depend on the step, as terminal
            rewards do.
    """

    def __init__(
        self, box: BlackBox, horizon: int | None = None, cost_names: tuple[str, ...] = ()
    ) -> None:
        self.box, self.horizon, self.cost_names, self._step = box, horizon, cost_names, 0
        self._observed = [(int(space.start), int(space.n)) for space in box.state_spaces]
        # A game's own environment shows the step as a last entry, which need not count twice.
        clock = 1 + box.metadata.get("finite_horizon", 0)
        shows = clock > 1 and self._observed[0][1] == clock * len(box.metadata["states"])
        self._clock = clock if horizon and shows else 1
        self._firsts = np.concatenate([np.ravel(space.start) for space in box.action_spaces])
        self._sizes = [
            [int(space.n)] if isinstance(space, Discrete) else space.nvec.ravel().tolist()
            for space in box.action_spaces
        ]
        self.axes = tuple(size for own in self._sizes for size in own)
        self.action_counts = tuple(map(math.prod, self._sizes))
        self.width = math.prod(self.axes)
        self.number_states(joint=len(set(self._observed)) > 1)
        self._actions = cache(self._decode)

    def number_states(self, joint: bool) -> None:
        self.joint = joint
        sizes = (size for _, size in self._observed[: None if joint else 1])
        self.shown = math.prod(sizes) // self._clock
        self.states = self.shown * (self.horizon or 1)
        check_rows("the environment", self.states, self.axes)

    def state_labels(self) -> Sequence[Any]:
        """The environment's own labels, or else what it shows as observations."""
        given = self.box.metadata.get("states")
        if isinstance(given, tuple | list) and len(given) == self.shown:
            return given
        if not self.joint and (named := self.box.observers[0].labels()):
            return named
        first = 0 if self.joint else self._observed[0][0]
        return range(first, first + self.shown)

    def action_labels(self) -> list[Sequence[int]]:
        """The numbers that `step` takes; a `MultiDiscrete` space's choices count from 0."""
        firsts = (int(s.start) if isinstance(s, Discrete) else 0 for s in self.box.action_spaces)
        return [range(k, k + n) for k, n in zip(firsts, self.action_counts, strict=True)]

    def reset(self, seed: int | None) -> Reply:
        self._step = 0
        return self.box.reset(seed)

    def step(self, joint_action: int) -> Reply:
        reply = self.box.step(self._actions(joint_action))
        if not self.horizon:
            return reply
        self._step += 1
        if self._step == self.horizon:
            return reply._replace(states=[], terminated=True)
        if reply.truncated and not reply.terminated:
            raise InputError(
                f"the horizon is {self.horizon}, but an episode was truncated at {self._step} steps"
            )
        return reply

    def costs(self, reply: Reply) -> list[float]:
        return [self.box.reported(reply, name) for name in self.cost_names]

    def state(self, reply: Reply) -> int:
        return self._step * self.shown + self._shown_state(reply) // self._clock

    def _shown_state(self, reply: Reply) -> int:
        indices = []
        for seen, (first, size) in zip(reply.states, self._observed, strict=True):
            try:
                index = int(seen) - first
                sound = 0 <= index < size and index + first == seen
            except (TypeError, ValueError, OverflowError):
                sound = False
            if not sound:
                raise self.box.fault(
                    f"the state {seen!r:.200} is no whole number from {first} to {first + size - 1}"
                )
            indices.append(index)
        if self.joint:
            return int(np.ravel_multi_index(indices, [size for _, size in self._observed]))
        if len(indices) > 1 and len(set(indices)) > 1:
            self.number_states(joint=True)
            raise Renumbered
        return indices[0]

    def allowed(self, reply: Reply) -> np.ndarray | None:
        """The action masks for all axes, end to end; None if a last step's allow nothing."""
        masks: list[Any] = []
        for player, sizes in enumerate(self._sizes):
            info = reply.infos[player]
            given = info.get(MASK) if isinstance(info, dict) else None
            if given is None:
                given = [np.ones(size) for size in sizes]
            elif isinstance(self.box.action_spaces[player], Discrete):
                given = [given]
            if reply.truncated and not all(map(np.any, given)):
                return None
            if list(map(np.shape, given)) != [(n,) for n in sizes] or not all(map(np.any, given)):
                raise self.box.fault(
                    f"an action mask needs one flag per action and one allowed: {given!r:.200}"
                )
            masks.extend(given)
        return np.concatenate(masks).astype(bool)

    def _decode(self, joint_action: int) -> list[Any]:
        chosen = np.unravel_index(joint_action, self.axes) + self._firsts
        parts = np.split(chosen, np.cumsum(list(map(len, self._sizes)))[:-1])
        return [
            int(own[0])
            if isinstance(space, Discrete)
            else own.astype(space.dtype).reshape(space.shape)
            for own, space in zip(parts, self.box.action_spaces, strict=True)
        ]
