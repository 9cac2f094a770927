"""Policy iteration for one decision maker, who picks among what each state allows."""

from __future__ import annotations

import itertools

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.progress import Budget
from equipoise.finite import evaluation
from equipoise.finite.certify.choices import Choice
from equipoise.finite.game.game import FiniteGame

_ROUGH_ITERATIONS = 60


def cheapest(
    game: FiniteGame,
    costs: Floats,
    discount: float,
    choose: Choice,
    policy: Floats,
    budget: Budget,
    exact: bool = False,
) -> tuple[Floats, Floats]:
    """From `policy` to a better one, and a floor under each state's least discounted cost.

    If `exact`, it goes on until only rounding is left.
    """
    to_go, accuracy = np.zeros(len(game.states)), 2e-15 if exact else 1e-13
    for iteration in itertools.count(1):
        earlier = to_go
        to_go, advantage = evaluation.cost_to_go(game, policy, costs, discount, earlier, accuracy)
        better = choose(advantage)
        saving = -np.add.reduceat(better * advantage, game.offsets[:-1])
        improves = saving > accuracy * (100 + 10 * np.abs(to_go).max())
        # Rounding must not let tied actions take turns for ever.
        stalled = iteration > 1 and (earlier - to_go).sum() <= 0
        enough = not exact and iteration == _ROUGH_ITERATIONS
        if not improves.any() or stalled or enough or budget.spent:
            break
        policy = np.where(improves[game.row_states], better, policy)
    return policy, to_go - max(saving.max(), 0) / game.rate(discount)
