"""The best policy for a goal among those that each state allows on its own.

That is a Markov decision process with a convex cost and a few limits, so the best policy mixes a
few that are optimal for linear costs. Column generation finds them, at any size of game.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.progress import Budget
from equipoise.finite import evaluation
from equipoise.finite.certify.choices import Choice
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.goals import Goal
from equipoise.finite.solvers import goal_program
from equipoise.finite.solvers.correlated.occupancy import policy_of
from equipoise.finite.solvers.goal_program import Body, Entries
from equipoise.finite.solvers.planning import cheapest
from equipoise.finite.solvers.program import Program

_PENALTY = 1e5
_COLUMNS = 40


class Mixture(NamedTuple):
    policy: Floats
    pieces: Floats | None  # the weights of the goal's pieces that give the highest floor
    cheapest: Floats  # the policy of least cost at those weights
    breaks_limits: bool


def best_mixture(
    game: FiniteGame, goal: Goal, choose: Choice, start: Floats, budget: Budget
) -> Mixture:
    """Improve on the allowed policy `start`.

    Where measures have different discounts, each discount gets a policy of its own. That still
    gives weights, but no policy to return.
    """
    program, floor, best = Program(budget), -np.inf, Mixture(start, None, start, False)
    policies = [start] * len(goal.discounts)
    occupancies = [goal.occupancies(game, start)]
    measures = [goal.measures(occupancies[0])]
    weights = np.ones(1)
    for _ in range(_COLUMNS):
        count = len(measures)
        body = Body(
            entries=[Entries(np.zeros(count, int), np.arange(count), np.ones(count))],
            rows=(np.ones(1), np.ones(1)),
            columns=(np.zeros(count), np.full(count, np.inf)),
            rates=np.array(measures).T,
        )
        answer = goal_program.minimise(program, goal, body, penalty=_PENALTY)
        if answer.status != "optimal":
            break
        weights = answer.point[:count].clip(0)
        pieces = -answer.duals[1 : 1 + len(goal.intercepts)]
        prices = pieces @ goal.slopes
        size = np.abs(prices).sum() or 1.0
        column, least = np.empty_like(occupancies[0]), 0.0
        for group, discount in enumerate(goal.discounts):
            costs = goal.costs @ (prices / size * (goal.group == group))
            policy, lowest = cheapest(game, costs, discount, choose, policies[group], budget)
            column[:, group] = (
                evaluation.visitation(game, policy, discount)[game.row_states] * policy
            )
            policies[group] = policy
            least += size * (1 - discount) * game.initial @ lowest
        if (reached := answer.value + least - answer.duals[0]) > floor:
            breaks = bool(answer.point[-len(goal.constants) :].any())
            floor, best = reached, Mixture(start, pieces, policies[0], breaks)
        measures.append(goal.measures(column))
        if prices @ measures[-1] >= answer.duals[0] - 1e-10 * max(pieces.sum(), 1) or budget.spent:
            break
        occupancies.append(column)
    mixed = sum(w * own[:, 0] for w, own in zip(weights, occupancies, strict=False))
    policy = policy_of(game, np.asarray(mixed), start) if len(goal.discounts) == 1 else start
    return best._replace(policy=policy)
