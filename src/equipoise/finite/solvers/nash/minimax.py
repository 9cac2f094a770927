"""Two players with opposed interests: Newton's method on Shapley's equation, safeguarded.

Solving each state's matrix game and evaluating the strategies exactly is a Newton step
(Pollatschek and Avi-Itzhak, 1969). It is fast but may cycle. Evaluating the first player's strategy
against a best reply (Hoffman and Karp, 1966) is slower, but raises what it can guarantee.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.progress import Budget
from equipoise.finite import evaluation
from equipoise.finite.certify.choices import one_side, sides_of
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.solvers.layout import Layout, joint_policy
from equipoise.finite.solvers.nash.selection import Selection
from equipoise.finite.solvers.nash.stage import Point, gap_limit
from equipoise.finite.solvers.policy_iteration import cheapest

_PATIENCE = 8  # Newton steps that may fail to lower the error


def is_zero_sum(game: FiniteGame) -> bool:
    """Whether two players' interests are opposed, up to each one's scale and a harmless shift.

    They need one discount, and a shift is harmless only where play cannot end.
    """
    if len(game.players) != 2 or game.discounts[0] != game.discounts[1]:
        return False
    sums = game.unit_rewards.sum(axis=1)
    shift = 0.0 if game.can_end and game.discounts[0] > 0 else sums[0]
    return bool(np.abs(sums - shift).max() <= 1e-10)


def has_one_value(game: FiniteGame) -> bool:
    """Whether all equilibria have the same values."""
    return len(game.players) == 1 or is_zero_sum(game)


def iterate_minimax(
    game: FiniteGame, layout: Layout, selection: Selection, budget: Budget
) -> Iterator[Point]:
    """Points that converge to an equilibrium of a zero-sum game, without end."""
    states, rewards, discount = len(layout.bounds), layout.rewards[:, 1], layout.discounts[1]
    total = layout.rewards[0].sum() / game.rate(discount) * (not (game.can_end and discount))

    def answer(second: Floats) -> Point:
        """The matrix games' solutions, at these values of the second player."""
        both = np.stack([total - second, second])
        selection.update(both, rivals=0)
        error = gap_limit(layout, selection.best, selection.earned)
        return Point(selection.strategies.copy(), both, error)

    yield (point := answer(np.zeros(states)))
    ceiling = np.full(states, np.inf)
    while True:
        lowest, patience, safe = np.inf, _PATIENCE, point
        while patience:
            policy = joint_policy(layout, point.strategies)
            target = evaluation.cost_to_go(game, policy, rewards, discount, point.values[1])[0]
            if point.error > lowest:  # half a step breaks most cycles
                target = (target + point.values[1]) / 2
            yield (point := answer(target))
            patience -= point.error > 0.9 * lowest
            lowest = min(lowest, point.error)
        # Each strategy of the first player caps the second's values, and so does the least cap.
        for held in safe, point:
            policy = joint_policy(layout, held.strategies)
            reply = one_side(game, *sides_of(game, 1), policy)
            floor = cheapest(game, -rewards, discount, reply, policy, budget, exact=True)[1]
            ceiling = np.minimum(ceiling, -floor)
        yield (point := answer(ceiling))
