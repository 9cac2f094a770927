"""A finite game, played one step at a time."""

from __future__ import annotations

import math
import operator
from bisect import bisect
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from equipoise.adapters.environments import GameEnv, Payout
from equipoise.core.digests import digest
from equipoise.core.errors import InputError
from equipoise.finite.game.game import FiniteGame

_LONG_RUN = 50  # times the longest mean length of play


class FiniteEnv(GameEnv):
    def __init__(self, game: FiniteGame, length: int | None, _shared_reward: bool) -> None:
        """With a horizon, an observation is the state and then the step."""
        if not length and game.longest < math.inf:  # a truncation would then be a rare accident
            length = game.horizon or math.ceil(_LONG_RUN * game.longest)
        super().__init__(game, game.discount, length)
        self._game = game
        self._most = game.action_counts.max(axis=0).tolist()
        self._counts = game.action_counts.tolist()
        self._masked = bool((game.action_counts != self._most).any())
        self._offsets = game.offsets.tolist()
        self._initial = game.initial.cumsum()
        self._rows: dict[int, tuple[list[float], list[int], list[float]]] = {}
        self._state = self._step = 0
        states, steps = len(game.states), game.horizon
        self.observation_space = MultiDiscrete([states, steps + 1]) if steps else Discrete(states)
        self.player_spaces = [Discrete(count) for count in self._most]
        self.action_space = (
            MultiDiscrete(self._most) if len(self._most) > 1 else Discrete(self._most[0])
        )
        self.metadata |= {"states": game.states, "finite_horizon": steps or 0}
        moves = game.transitions
        self._sign(game.reward_table, game.initial, moves.data, moves.indices, moves.indptr)
        timing = [steps, game.terminal] if steps else []
        self.metadata["rules"] = digest([game.states, game.noise_table, *timing])

    def observe(self) -> Any:
        return np.array([self._state, self._step]) if self._game.horizon else np.int64(self._state)

    def info(self, player: int | None) -> dict[str, Any]:
        if not self._masked:
            return {}
        masks = tuple(
            (np.arange(most) < count).astype(np.int8)
            for most, count in zip(self._most, self._counts[self._state], strict=True)
        )
        return {"action_mask": masks if player is None and len(masks) > 1 else masks[player or 0]}

    def _start(self, rng: np.random.Generator) -> None:
        self._step = 0
        self._state = int(self._initial.searchsorted(rng.random() * self._initial[-1], "right"))

    def _move(self, joint_action: Any, rng: np.random.Generator) -> Payout:
        row = self._row(joint_action)
        if row not in self._rows:
            self._rows[row] = self._read(row)
        rewards, successors, thresholds = self._rows[row]
        if (stakes := self._game.noise_table) is not None:
            rewards = (rewards + stakes[row] * (1 if rng.random() < 0.5 else -1)).tolist()
        drawn = bisect(thresholds, rng.random())
        if not (terminated := drawn == len(successors)):
            self._state = successors[drawn]
        self._step, game = self._step + 1, self._game
        if self._step == game.horizon and game.terminal is not None and not terminated:
            rewards = (rewards + game.discounts * game.terminal[self._state]).tolist()
        return rewards, sum(rewards) / len(rewards), terminated or self._step == game.horizon

    def _row(self, joint_action: Any) -> int:
        actions = joint_action if isinstance(joint_action, list) else np.ravel(joint_action)
        within = 0
        try:
            counts = self._counts[self._state]
            for given, count, most in zip(actions, counts, self._most, strict=True):
                if not 0 <= (action := operator.index(given)) < most:
                    raise ValueError
                within = within * count + (action if action < count else count - 1)
        except (TypeError, ValueError):
            raise InputError(f"the actions {joint_action} are not in {self.action_space}") from None
        return int(self._offsets[self._state] + within)

    def _read(self, row: int) -> tuple[list[float], list[int], list[float]]:
        """A row as lists, which one step reads far faster than it reads arrays."""
        moves = self._game.transitions
        entries = slice(moves.indptr[row], moves.indptr[row + 1])
        thresholds = moves.data[entries].cumsum()
        if not self._game.ending[row]:
            thresholds /= thresholds[-1]
        rewards = self._game.reward_table[row]
        return rewards.tolist(), moves.indices[entries].tolist(), thresholds.tolist()


new_environment = FiniteEnv
