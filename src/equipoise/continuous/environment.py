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
from equipoise.continuous.game.outcomes import check_outcomes
from equipoise.continuous.game.spaces import Box
from equipoise.continuous.potential import potential
from equipoise.core.arrays import Floats, shown
from equipoise.core.digests import digest
from equipoise.core.errors import InputError

_NOISE_BLOCK = 64


class ContinuousEnv(GameEnv):
    def __init__(self, game: ContinuousGame, length: int | None, shared_reward: bool) -> None:
        """With a horizon or a period, an observation is the state and then the step."""
        endless = game.horizon is None and game.discount < 1
        steps = None if endless else game.horizon or game.duration.steps_until(1e-9)
        super().__init__(game, game.discount, length or steps)
        self._outer, game = game, game.inner
        self._game, self._seen = game, len(game.state_names) + bool(game.horizon or game.period)
        self._kernel = game.derived(
            ("play", shared_reward), lambda: _kernel(self._outer, shared_reward)
        )
        self._state, self._limits = game.initial, np.zeros(0)
        self._noise: list[Floats] = []
        seen_box = Box(game.states.low[: self._seen], game.states.high[: self._seen])
        self.observation_space, self.action_space = _space(seen_box), _space(game.action_box)
        self.player_spaces = [_space(box) for box in game.actions]
        self._cuts = np.cumsum([game.states.size, 1, len(game.players)]).tolist()
        x, u = probes.anywhere(game, 16)
        noise = game.distribution.draw(np.random.default_rng(0), len(x))
        seen = *game.step(x, u, noise), game.feasible.excess(x, u), game.initial
        self._sign(*(np.float32(np.nan_to_num(part).clip(-1e30, 1e30)) for part in seen))
        # Those few steps can miss an edit, as of one entry in an array of data.
        rules = [game.rewards, game.dynamics, game.constraints, game.noise]
        self.metadata["rules"] = digest([*rules, game.terminal] if game.terminal else rules)

    def known_constraints(self) -> Snapshot | None:
        # As a snapshot it is not taken for a user's compiled code, which costs JAX's caches.
        feasible, unseen = self._game.feasible, np.zeros(len(self._state) - self._seen)

        def margins(x: Any, u: Any) -> Any:
            return feasible.margins(jnp.append(x, unseen) if len(unseen) else x, u)

        shapes = (self._seen,), (self._game.action_box.size,)
        return Snapshot(margins, *shapes) if len(feasible.scale) else None

    def observe(self) -> Floats:
        return self._state[: self._seen].copy()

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
        game, point = self._game, (self._state, action, self._noise.pop())
        packed = np.asarray(self._kernel(np.concatenate(point)))
        states, shared, rewards = self._cuts
        self._state, self._limits, taken = np.split(
            np.delete(packed, np.s_[states:rewards]), [states, -len(action)]
        )
        check_outcomes(game, point[0][None], taken[None], point[2][None])
        return (
            packed[shared:rewards].tolist(),
            float(packed[states]),
            bool(game.has_ended(self._state)),
        )


def _kernel(game: ContinuousGame, shared_reward: bool) -> Callable[[Floats], Any]:
    """One step as one vector in and one out, since each array that crosses to JAX costs time."""
    if shared_reward and not (found := potential(game)).exists:
        raise InputError(
            f"as_gymnasium pays the potential, and the game has none: {found.witness}; "
            f"use as_pettingzoo"
        )
    shared = found.integrand if shared_reward else lambda *_: jnp.zeros(())
    game = game.inner

    def step(packed: Any) -> Any:
        x, asked, noise = jnp.split(packed, np.cumsum([game.states.size, game.action_box.size]))
        u = game.feasible.project(x, asked)
        after = game.transition(x, u, noise)
        if game.clock is not None:  # the last observation is where play ended
            reached, lasts = game.stationary.drawn(game.lottery(x, u, noise), noise)
            after = jnp.append(jnp.where(lasts, reached, x)[:-1], after[-1])
        next_state = jnp.clip(after, game.states.low, game.states.high)
        parts = (
            shared(x, u, noise),
            game.stage_rewards(x, u, noise),
            game.feasible.margins(x, asked),
        )
        return jnp.hstack([next_state, *parts, u])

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
