"""Plans: actions that depend on the step alone, and what the game's own functions make of them."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced, compiled
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import AnyPolicy, Plan
from equipoise.core.arrays import Floats, frozen
from equipoise.core.errors import InputError


class Play(NamedTuple):
    """From the game's first step on: T + 1 `states`, and T `actions`, `rewards` and `constraints`.

    `rewards` are discounted, and `terminal` (N,) too.
    """

    states: Floats
    actions: Floats
    rewards: Floats
    constraints: Floats
    terminal: Floats

    @property
    def values(self) -> Floats:
        return np.asarray(self.rewards.sum(axis=0) + self.terminal)


def require_plannable(game: ContinuousGame) -> None:
    if game.horizon is None:
        raise InputError("OpenLoopNash() plans a number of steps, so give the game a horizon")
    if game.stated.draws_lots or game.distribution.random:
        raise InputError(
            "OpenLoopNash() is for a game with no noise and no Lottery; ask for Nash(), or plan "
            "in a copy without noise and play that against this game with eq.replan"
        )


def first_step(game: ContinuousGame) -> int:
    """It is 0, except in the rest of a game that is planned anew."""
    return int(game.inner.initial[-1])


def as_plan(game: ContinuousGame, policy: AnyPolicy) -> Plan:
    """A plan as it is, and of a feedback policy the actions that it takes from `initial`."""
    require_plannable(game)
    if isinstance(policy, Plan):
        return policy
    assert game.horizon is not None
    inner, table = game.inner, np.zeros((game.horizon, game.action_box.size))
    x = inner.initial[None]
    for t in range(first_step(game), game.horizon):
        table[t] = policy.actions(x)[0]
        x = inner.step(x, table[[t]], inner.distribution.mean[None])[1]
    return Plan(frozen(table), inner.states.size)


def played(game: ContinuousGame, table: Floats) -> Play:
    """Play the plan (T, A) with the user's own functions."""
    stated, noise, first = game.stated, game.distribution.mean, first_step(game)

    def whole(start: Traced, table: Traced, first: Traced) -> Any:
        def step(x: Traced, given: Any) -> Any:
            u, t = given
            after = jnp.where(t >= first, stated.next_state(x, u, noise, t), x)
            return after, (after, stated.rewards(x, u, noise, t), stated.constraints(x, u, t))

        last, rows = jax.lax.scan(step, start, (table, jnp.arange(len(table), dtype=float)))
        return *rows, stated.terminal(last) if stated.terminal else 0.0

    kernel = game.root.derived("play of a plan", lambda: compiled(whole))
    *rows, terminal = map(np.asarray, kernel(game.initial, table, float(first)))
    states, rewards, constraints = (own[first:] for own in rows)
    weights = game.discount ** np.arange(len(rewards) + 1.0)
    states, rewards = np.vstack([game.initial, states]), weights[:-1, None] * rewards
    return Play(states, table[first:], rewards, constraints, weights[-1] * terminal)
