"""Constraints under doubt: the margin that a policy keeps, and what the counts prove of it.

An optimum of the fitted game sits on its constraints, and prefers the rows that look cheap by luck,
so it mostly breaks the true ones. The policy therefore pays more for doubtful rows, and stays some
standard errors inside each level. That is a rule of thumb; the bounds below do not rest on it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy import sparse

from equipoise.core.arrays import Floats
from equipoise.core.concepts import Concept, constraints_of
from equipoise.core.errors import InputError
from equipoise.core.objectives import Cost, Limit, Safety, Share
from equipoise.core.progress import Budget
from equipoise.finite import evaluation
from equipoise.finite.certify.choices import Deviator
from equipoise.finite.certify.constrained import best_mixture
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.goals import inequalities
from equipoise.finite.learning.intervals import Successors, reward_intervals
from equipoise.finite.learning.plausible import Outlook
from equipoise.finite.learning.tally import Tally
from equipoise.finite.solution import FiniteSolution
from equipoise.learning.learner import Task
from equipoise.learning.result import Spending


class _Settings(NamedTuple):
    standard_errors: float = 2.0  # of the margin
    row_errors: float = 0.5  # for choosing by luck, which unlike noise does not average out
    enough: float = 0.9  # of a policy's own margin, which differs from the one it was solved with
    solves: int = 5  # after the first


_SETTINGS = _Settings()


def check_constraints(task: Task) -> None:
    for limit in constraints_of(task.concept):
        if not isinstance(limit.objective, Cost | Safety | Share):
            raise InputError(
                f"learn takes constraints on one Cost, Safety or Share each, not {limit}; "
                f"learn with Nash(), and solve the result's model for it"
            )
    if task.cost_range and not any(map(_observed, constraints_of(task.concept))):
        raise InputError('cost_range goes with a constraint on a reported cost, as Cost("cost")')


class Constraints:
    """Those of `concept`, which has its estimates, as discounted sums that may not pass `levels`.

    Attributes:
        costs, levels, signs: (rows, K) and (K,); each has been multiplied by its sign, which is -1
            for a lower limit.
        tally: The counts, with these costs in place of the rewards.
        lowest, highest: (K,): the range of what one step costs, with 0 in it.
        unbounded: (K,): the reported costs whose range is not known. One that is too rare to have
            been seen may break any budget.
        defect: What is wrong with the range that was given, or that none was.
    """

    def __init__(self, model: FiniteGame, concept: Concept, tally: Tally, task: Task) -> None:
        self.model, self.task = model, task
        costs, self.levels = inequalities(model, limits := constraints_of(concept))
        self.signs = np.array([1.0 if own.relation == "<=" else -1.0 for own in limits])
        costs = costs * model.rate(task.discount)
        own = self.tally = copy(tally)
        own.mean, own.low, own.high, own.squares = costs, costs.copy(), costs.copy(), 0 * costs
        names = list(map(_observed, constraints_of(task.concept)))
        self.known = np.array([name is None for name in names])
        self._rows = tally.played_rows().ravel()
        self.costs = costs[self._rows]
        for place, (name, sign) in enumerate(zip(names, self.signs, strict=True)):
            if name is not None and (seen := tally.costs):
                column = tally.cost_names.index(name)
                ends = (seen.low, seen.high)[:: int(sign)]
                own.low[:, place], own.high[:, place] = (sign * end[:, column] for end in ends)
                own.mean[:, place] = sign * seen.mean[:, column]
                own.squares[:, place] = seen.squares[:, column]
        self.lowest, self.highest = own.low.min(axis=0, initial=0), own.high.max(axis=0, initial=0)
        self.defect = _range_defect(tally, task, [name for name in names if name is not None])
        self.unbounded = ~self.known & (self.defect is not None)

    def guarded(self, solve: Callable[[Sequence[Limit]], FiniteSolution]) -> FiniteSolution:
        """What `solve` gives with a margin, which is halved for as long as nothing meets it."""
        model, discount = self.model, self.task.discount
        # An untried row stays in its state, which must not pass for a safe place to wait.
        costs = np.where(self.tally.tries[self._rows, None] > 0, self.costs, self.highest)

        def within(costs: Floats, levels: Floats) -> FiniteSolution:
            each = zip(costs.T, levels.tolist(), strict=True)
            return solve([Cost(model.by_state(own)) <= level for own, level in each])

        found, share = within(costs, self.levels), 1.0
        for _ in range(0 if found.unmet else _SETTINGS.solves):
            visits, values, errors = self._play(found.policy_table, costs)
            doubts = share * self.tally.doubts(values, discount, _SETTINGS.row_errors)[self._rows]
            margins = share * _SETTINGS.standard_errors * errors
            room = self.levels - visits @ costs
            if (_SETTINGS.enough * (visits @ doubts + margins) <= room.clip(0) + self._dust).all():
                break
            if (safer := within(costs + doubts, self.levels - margins)).unmet:
                share /= 2
            else:
                found = safer
        return found

    def judged(
        self, fitted: FiniteSolution, views: Sequence[Outlook]
    ) -> tuple[Floats, Floats, tuple[Spending, ...]]:
        """Bounds on the players' gains from the start and on the relative breaches, and the costs.

        For multipliers m >= 0, a deviator within the constraints earns at most m . levels, plus the
        most that any policy makes of the rewards less m . costs. The statements on the costs and on
        the start use the half of the chance 1 - confidence that is otherwise a `Holdout`'s.
        """
        games, tally = views[0].games, self.tally
        statements = 1 + 3 * tally.mean.size
        surprise = float(np.log(2 * statements / (1 - self.task.confidence)))
        given = np.outer(self.task.cost_range or (0, 0), self.signs * ~self.known)
        lowest = np.minimum(self.lowest, given.min(axis=0))
        highest = np.maximum(self.highest, given.max(axis=0))
        ends = reward_intervals(tally, games.rows, surprise, lowest, highest)
        lower, upper = (np.where(self.known, tally.mean[games.rows], end) for end in ends)
        starts = sparse.csr_array(np.append(tally.starts, 0)[None])
        first = Successors(starts, games.possible, surprise)

        def most(view: Outlook, pays: Floats, top: float, guess: Floats, deviates: bool) -> float:
            elsewhere = np.full(len(guess), max(top, 0) / games.rate)
            unit = games.rate * np.abs(guess).max() or np.abs(pays).max()
            values = view.ceiling(pays, guess, elsewhere, unit, deviates=deviates)
            return float(first.highest(values)[0])

        visits, values, errors = self._play(fitted.policy_table, self.costs)
        each = zip(upper.T, highest, values.T, strict=True)
        worst = np.array([most(views[0], *own, deviates=False) for own in each])
        worst[self.unbounded] = np.inf
        gains = []
        for view in views:
            player, prices = view.player, self._multipliers(fitted, view.player)
            pays, guess = games.upper[:, player] - lower @ prices, view.values - values @ prices
            best = most(view, pays, games.highest[player] - lowest @ prices, guess, True)
            loss = most(view, -games.lower[:, player], -games.lowest[player], -view.values, False)
            gains.append(max(best + prices @ self.levels + loss, 0.0))
        sizes = np.minimum(np.abs(self.levels), (self.highest - self.lowest) / games.rate)
        sizes = np.where(sizes > 0, sizes, np.abs(self.levels))
        over = (worst - self.levels - self._dust).clip(0)
        breaches = np.divide(over, sizes, out=np.sign(over), where=sizes > 0)
        figures = np.array([self.signs * (visits @ self.costs), errors, self.signs * worst]) + 0.0
        return np.array(gains), breaches, tuple(Spending(*own) for own in figures.T.tolist())

    @property
    def _dust(self) -> Floats:
        return 1e-9 * (np.abs(self.levels) + self.highest - self.lowest)

    def _play(self, policy: Floats, costs: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's discounted visits, the (S, K) costs to go, and the sums' standard errors."""
        model, tally, discount = self.model, self.tally, self.task.discount
        visits = evaluation.occupancy(model, policy, discount) / model.rate(discount)
        to_go = [evaluation.cost_to_go(model, policy, own, discount)[0] for own in costs.T]
        values = np.stack(to_go, axis=1)
        weights = tally.folded(visits) ** 2 / tally.tries.clip(1)
        variances = weights @ tally.variances(values, discount)
        variances += model.initial @ (values - model.initial @ values) ** 2 / tally.starts.sum()
        return visits, values, np.sqrt(variances)

    def _multipliers(self, fitted: FiniteSolution, player: int) -> Floats:
        """(K,): those of the player's best deviation in the fitted game."""
        model, policy, discount = self.model, fitted.policy_table, self.task.discount
        rate, rewards = model.rate(discount), model.reward_table[:, player]
        advantages = evaluation.cost_to_go(model, policy, rewards, discount)[1]
        unit = rate * float(model.initial @ fitted.certificate.scales[:, player]) or 1.0
        deviator, limits = Deviator(model, policy, player, False), (self.costs, rate * self.levels)
        return best_mixture(model, policy, deviator, advantages, unit, limits, Budget()).multipliers


def _range_defect(tally: Tally, task: Task, names: Sequence[str]) -> str | None:
    if not names or tally.costs is None:
        return None
    if task.cost_range is None:
        return f"Cost({names[0]}) may pass the extremes seen; give cost_range (--cost-range)"
    for name in names:
        column = tally.cost_names.index(name)
        low, high = tally.costs.low[:, column].min(), tally.costs.high[:, column].max()
        if not task.cost_range[0] <= low <= high <= task.cost_range[1]:
            return (
                f"Cost({name}) went from {low:g} to {high:g}, but cost_range is {task.cost_range}"
            )
    return None


def _observed(limit: Limit) -> str | None:
    cost = limit.objective
    return cost.costs if isinstance(cost, Cost) and isinstance(cost.costs, str) else None
