"""Play a policy in a continuous game."""

from __future__ import annotations

import numpy as np

from equipoise.continuous.control.play import play
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import AnyPolicy
from equipoise.core.arrays import frozen
from equipoise.core.paths import Paths


def simulate_play(
    game: ContinuousGame, policy: AnyPolicy, steps: int, runs: int, seed: int
) -> Paths:
    states = np.empty((runs, steps + 1, game.states.size))
    actions = np.empty((runs, steps, game.action_box.size))
    rewards = np.empty((runs, steps, len(game.players)))
    for t, step in enumerate(play(game, policy, np.tile(game.initial, (runs, 1)), steps, seed)):
        states[:, t], states[:, t + 1] = step.states, step.next_state
        actions[:, t], rewards[:, t] = step.actions, step.rewards
    return Paths(
        states=frozen(states),
        actions=frozen(actions),
        rewards=frozen(rewards),
        returns=frozen(game.discount ** np.arange(steps) @ rewards),
    )
