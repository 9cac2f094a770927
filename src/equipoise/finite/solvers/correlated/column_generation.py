"""The best policy for a goal among those that each state allows on its own.

That is a Markov decision process with a convex cost and a few limits, so the best policy mixes a
few that are optimal for linear costs. Column generation (Dantzig and Wolfe, 1960) finds them, at
any size of game.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite import evaluation
from equipoise.finite.certify.choices import Choice
from equipoise.finite.solvers.linear_program import Body, Entries, Program
from equipoise.finite.solvers.policy_iteration import cheapest
from equipoise.finite.solvers.search import Search

_PENALTY = 1e5  # on a broken limit
_COLUMNS = 40


class Mixture(NamedTuple):
    policy: Floats
    pieces: Floats | None  # the weights of the goal's pieces that give the highest floor
    cheapest: Floats  # the policy of least cost at those weights
    breaks_limits: bool


def generate_columns(search: Search, choose: Choice, start: Floats) -> Mixture:
    """Improve on the allowed policy `start`.

    Where measures have different discounts, each discount gets a policy of its own. That still
    gives weights, but no policy to return.
    """
    game, goal, budget = search.game, search.goal, search.budget
    program, floor, best = Program(budget), -np.inf, Mixture(start, None, start, False)
    policies, measures = [start] * len(goal.discounts), [goal.measures(game, start)]
    occupancies = [evaluation.occupancy(game, start, goal.discounts[0])]
    weights = np.ones(1)
    for _ in range(_COLUMNS):
        count = len(measures)
        body = Body(
            entries=[Entries(np.zeros(count, int), np.arange(count), np.ones(count))],
            rows=(np.ones(1), np.ones(1)),
            columns=(np.zeros(count), np.full(count, np.inf)),
            rates=np.array(measures).T,
        )
        answer = program.minimise_goal(goal, body, penalty=_PENALTY)
        if answer.status != "optimal":
            break
        weights = answer.point[:count].clip(0)
        pieces = -answer.duals[1 : 1 + len(goal.intercepts)]
        slopes = pieces @ goal.slopes
        size = np.abs(slopes).sum() or 1.0
        column, least = np.empty(len(slopes)), 0.0
        for group, discount in enumerate(goal.discounts):
            costs = goal.costs @ (slopes / size * (goal.group == group))
            policy, lowest = cheapest(game, costs, discount, choose, policies[group], budget)
            policies[group], occupancy = policy, evaluation.occupancy(game, policy, discount)
            np.copyto(column, occupancy @ goal.costs, where=goal.group == group)
            least += float(size * game.rate(discount) * game.initial @ lowest)
        if (reached := answer.value + least - answer.duals[0]) > floor:
            breaks = bool(answer.point[-len(goal.constants) :].any())
            floor, best = reached, Mixture(start, pieces, policies[0], breaks)
        measures.append(column)
        if slopes @ measures[-1] >= answer.duals[0] - 1e-10 * max(pieces.sum(), 1) or budget.spent:
            break
        occupancies.append(occupancy)
    mixed = sum(w * own for w, own in zip(weights, occupancies, strict=False))
    policy = (
        evaluation.policy_of(game, np.asarray(mixed), start) if len(goal.discounts) == 1 else start
    )
    return best._replace(policy=policy)
