"""A player's best reply to fixed strategies, by policy iteration."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from equipoise import evaluation
from equipoise.arrays import Floats
from equipoise.games.finite.game import FiniteGame
from equipoise.solvers.finite.nash.layout import Layout, by_slot, first_slots, joint_policy
from equipoise.solvers.finite.nash.points import advantages


def own_values(
    game: FiniteGame, layout: Layout, strategies: Floats, player: int, guess: Floats
) -> Floats:
    """(S,): one player's exact values."""
    weights = evaluation.by_state(game, joint_policy(layout, strategies))
    rewards, discount = weights @ layout.rewards[:, player], layout.discounts[player]
    return evaluation.discounted_sum(weights @ game.transitions, discount, rewards, guess)


def improve_reply(
    game: FiniteGame, layout: Layout, strategies: Floats, values: Floats, player: int
) -> Iterator[tuple[Floats, Floats]]:
    """Ever better strategies for `player`, with its values brought up to date, to the best."""
    starts, slots = first_slots(layout), np.arange(len(strategies))
    deciding = np.arange(len(starts)) % len(values) == player
    reached = -np.inf
    while True:
        values = values.copy()
        values[player] = own_values(game, layout, strategies, player, values[player])
        yield strategies, values
        gains = advantages(layout, strategies, values)
        best = np.maximum.reduceat(gains, starts)
        earned = np.add.reduceat(gains * strategies, starts)
        # Rounding must not let tied actions take turns for ever.
        moving = deciding & (best - earned > 1e-13 + 4e-15 * np.abs(values[player]).max())
        earlier, reached = reached, values[player].sum()
        if not moving.any() or reached <= earlier:
            return
        first_best = np.minimum.reduceat(
            np.where(gains == by_slot(layout, best), slots, len(slots)), starts
        )
        strategies = np.where(by_slot(layout, moving), 0.0, strategies)
        strategies[first_best[moving]] = 1.0
