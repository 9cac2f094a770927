"""A continuous game, played one step at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from equipoise.adapters.environments import GameEnv, Payout
from equipoise.continuous.compiled import compiled
from equipoise.continuous.game import probes
from equipoise.continuous.game.functions import Snapshot
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import Box
from equipoise.continuous.potential import potential
from equipoise.core.arrays import Floats, shown
from equipoise.core.digests import digest
from equipoise.core.errors import InputError

_NOISE_BLOCK = 64


class ContinuousEnv(GameEnv):
    def __init__(self, game: ContinuousGame, length: int | None, shared_reward: bool) -> None:
        game.require_plain("an environment")
        super().__init__(game, game.discount, length)
        self._game = game
        self._kernel = game.derived(("play", shared_reward), lambda: _kernel(game, shared_reward))
        self._state, self._limits = game.initial, np.zeros(0)
        self._noise: list[Floats] = []
        self.observation_space, self.action_space = _space(game.states), _space(game.action_box)
        self.player_spaces = [_space(box) for box in game.actions]
        self._cuts = np.cumsum([game.states.size, 1, len(game.players)]).tolist()
        x, u = probes.anywhere(game, 16)
        noise = game.distribution.draw(np.random.default_rng(0), len(x))
        seen = *game.step(x, u, noise), game.feasible.excess(x, u), game.initial
        self._sign(*(np.float32(np.nan_to_num(part).clip(-1e30, 1e30)) for part in seen))
        # Those few steps can miss an edit, as of one entry in an array of data.
        self.metadata["rules"] = digest([game.rewards, game.dynamics, game.constraints, game.noise])

    def known_constraints(self) -> Snapshot | None:
        # As a snapshot it is not taken for a user's compiled code, which costs JAX's caches.
        feasible, shapes = self._game.feasible, (self._state.shape, (self._game.action_box.size,))
        return Snapshot(feasible.margins, *shapes) if len(feasible.scale) else None

    def observe(self) -> Floats:
        return self._state.copy()

    def join(self, actions: Sequence[Any]) -> Floats:
        owners = zip(self.players, actions, self._game.actions, strict=True)
        return np.concatenate([_action(f"{who}'s action", own, box) for who, own, box in owners])

    def info(self, player: int | None) -> dict[str, Any]:
        return {"constraints": self._limits.copy()} if len(self._limits) else {}

    def _start(self, rng: np.random.Generator) -> None:
        self._state, self._limits, self._noise = self._game.initial, np.zeros(0), []

    def _move(self, joint_action: Any, rng: np.random.Generator) -> Payout:
        action = _action("the action", joint_action, self._game.action_box)
        if not self._noise:
            self._noise = list(self._game.distribution.draw(rng, _NOISE_BLOCK))
        packed = np.asarray(self._kernel(np.concatenate([self._state, action, self._noise.pop()])))
        states, shared, rewards = self._cuts
        self._state, self._limits = packed[:states], packed[rewards:]
        return packed[shared:rewards].tolist(), float(packed[states]), False


def _kernel(game: ContinuousGame, shared_reward: bool) -> Callable[[Floats], Any]:
    """One step as one vector in and one out, since each array that crosses to JAX costs time."""
    if shared_reward and not (found := potential(game)).exists:
        raise InputError(
            f"as_gymnasium pays the potential, and the game has none: {found.witness}; "
            f"use as_pettingzoo"
        )
    shared = found.integrand if shared_reward else lambda *_: jnp.zeros(())

    def step(packed: Any) -> Any:
        x, asked, noise = jnp.split(packed, np.cumsum([game.states.size, game.action_box.size]))
        u = game.feasible.project(x, asked)
        next_state = jnp.clip(game.transition(x, u, noise), game.states.low, game.states.high)
        parts = (
            shared(x, u, noise),
            game.stage_rewards(x, u, noise),
            game.feasible.margins(x, asked),
        )
        return jnp.hstack([next_state, *parts])

    return compiled(step)


def _space(box: Box) -> spaces.Box:
    return spaces.Box(box.low, box.high, dtype=np.float64)


def _action(name: str, given: Any, box: Box) -> Floats:
    try:
        action = np.asarray(given, float).reshape(box.size)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold {box.size} numbers, not {given!r}") from None
    if not np.isfinite(action).all():
        raise InputError(f"{name} is not finite: {shown(action)}")
    return action


new_environment = ContinuousEnv
