"""An objective and its limits, turned into numbers for one finite game.

A *measure* is the mean of a cost per row under the discounted occupancy of a policy: its sum
times the game's `rate`. The *loss* to minimise and each limit's *excess* are sums of terms,
and a term is the largest of a few linear pieces of the measures. The certifier takes all in their
own units, and solvers take them scaled to a range of about 1.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise, product
from typing import NamedTuple, cast

import numpy as np

from equipoise.core import objectives as kinds
from equipoise.core.arrays import Floats, Integers
from equipoise.core.concepts import Chosen
from equipoise.core.errors import InputError
from equipoise.finite import evaluation
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.tables import stacked

MAX_INEQUALITIES = 256


class Goal(NamedTuple):
    """Function 0 is the loss; function 1 + k is the excess of limit k."""

    costs: Floats  # (rows, measures)
    discounts: Floats  # the different discounts among the measures
    group: Integers  # each measure's place in `discounts`
    slopes: Floats  # (pieces, measures)
    intercepts: Floats  # (pieces,)
    term_starts: Integers  # term t owns the pieces from term_starts[t] up to term_starts[t + 1]
    function: Integers  # each term's function
    turns: Floats  # (terms,): -1 where a term is the least of its pieces, which no solver takes
    constants: Floats  # (functions,)
    scales: Floats  # (functions,): what each has been divided by
    unit: float  # the objective is unit * loss + origin
    origin: float

    def measures(self, game: FiniteGame, policy: Floats) -> Floats:
        each = [
            evaluation.occupancy(game, policy, discount) @ self.costs for discount in self.discounts
        ]
        return np.array([each[group][measure] for measure, group in enumerate(self.group)])

    def functions(self, measures: Floats) -> Floats:
        """The loss, then each limit's excess."""
        terms = self.turns * np.maximum.reduceat(self._turned(measures), self.term_starts[:-1])
        return self.constants + np.bincount(self.function, terms, len(self.constants))

    def _turned(self, measures: Floats) -> Floats:
        levels = self.slopes @ measures + self.intercepts
        return np.asarray(self.turns.repeat(self.term_starts[1:] - self.term_starts[:-1]) * levels)

    def piece_functions(self) -> Integers:
        return np.repeat(self.function, np.diff(self.term_starts))

    def gradients(self, measures: Floats) -> Floats:
        """(functions, measures): the slope of each function in each measure."""
        levels, slopes = self._turned(measures), self.slopes
        gradients = np.zeros((len(self.constants), len(measures)))
        for function, (first, last) in zip(self.function, pairwise(self.term_starts), strict=True):
            gradients[function] += slopes[first + levels[first:last].argmax()]
        return gradients

    def at(self, game: FiniteGame, policy: Floats) -> Floats:
        return self.functions(self.measures(game, policy))

    def objective(self, loss: float) -> float:
        return self.unit * float(loss) + self.origin + 0.0  # never -0

    def rescaled(self, costs: Floats, origins: Floats, units: Floats, spans: Floats) -> Goal:
        """This exact goal, for measures that are `origins + units *` the mean of new `costs`.

        Each function is divided by how far it moves when those means move by `spans`.
        """
        firsts, count = self.term_starts[:-1], len(self.constants)
        slopes, levels = self.slopes * units, self.intercepts + self.slopes @ origins
        moves = np.maximum.reduceat(np.abs(slopes) @ spans, firsts)
        scales = np.asarray(np.bincount(self.function, moves, count), float)
        scales[scales == 0] = 1
        # Large constants stay out of the pieces, and so out of every program.
        highest, divisors = np.maximum.reduceat(levels, firsts), scales[self.piece_functions()]
        offsets = self.constants + np.bincount(self.function, highest, count)
        return self._replace(
            costs=np.ascontiguousarray(costs),
            slopes=slopes / divisors[:, None],
            intercepts=(levels - np.repeat(highest, np.diff(self.term_starts))) / divisors,
            constants=np.append(0.0, (offsets / scales)[1:]),
            scales=scales,
            unit=self.unit * float(scales[0]),
            origin=self.unit * float(offsets[0]),
        )

    def in_unit_rewards(self, game: FiniteGame) -> Goal:
        """This exact goal, with the range of each cost scaled to 1."""
        ends = game.can_end & (self.discounts[self.group] > 0)
        low, high = self.costs.min(axis=0), self.costs.max(axis=0)
        ranges = np.where(ends, high.clip(0) - low.clip(None, 0), high - low)
        # A share's costs are 0, 1 or -1, and stay so.
        shares = np.isin(self.costs, (-1, 0, 1)).all(axis=0)
        origins, units = np.where(ends | shares, 0, low), np.where(shares, 1.0, ranges)
        costs = (self.costs - origins) / np.where(units > 0, units, 1)
        return self.rescaled(costs, origins, units, np.ones(len(units)))


class _Piece(NamedTuple):
    slopes: dict[Hashable, float]  # by measure
    intercept: float = 0.0

    def times(self, factor: float) -> _Piece:
        slopes = {measure: factor * slope for measure, slope in self.slopes.items()}
        return _Piece(slopes, factor * self.intercept)


class _Measures:
    """The measures that objectives have named so far."""

    def __init__(self, game: FiniteGame) -> None:
        self.game = game
        self.costs: dict[Hashable, tuple[Floats, float]] = {}

    def pieces(self, term: kinds.Objective) -> list[_Piece]:
        """The pieces of the loss of one plain objective."""
        everyone = range(len(self.game.players))
        match term:
            case kinds.Safety(states):
                return [self._share(states)]
            case kinds.Share(states):
                return [self._share(states).times(-1)]
            case kinds.Frequency(states, share):
                miss = self._share(states)._replace(intercept=-share)
                return [miss, miss.times(-1)]
            case kinds.Fairness(these, those):
                miss = self._share(these, less=those)
                return [miss, miss.times(-1)]
            case kinds.Cost(costs=str(name)):
                raise InputError(
                    f"Cost({name!r}) names a cost for learn to observe; in a game, give its numbers"
                )
            case kinds.Cost():
                return [self._cost(term)]
            case kinds.Value(player):
                return [self._values([self.game.player_index(player)]).times(-1)]
            case kinds.Welfare():
                return [self._values(everyone).times(-1)]
            case kinds.Egalitarian():
                return [self._values([player]).times(-1) for player in everyone]
        raise InputError(f"{term!r} is no objective that a finite game knows")

    def one_discount(self, subject: str) -> float:
        if not isinstance(discount := self.game.discount, float):
            raise InputError(
                f"{subject} needs one discount, but the players' are "
                f"{discount}: each would count the same play differently. "
                f"Give them one discount, or choose by their values (Welfare, Egalitarian)"
            )
        return discount

    def _cost(self, term: kinds.Cost) -> _Piece:
        game, costs, discount = self.game, term.costs, self.one_discount("a Cost")
        counts = game.given.action_counts
        if len(costs) == len(counts) and not all(block.ndim for block in costs):
            shapes = zip(costs, counts, strict=True)
            costs = [block if block.ndim else np.full(shape, block) for block, shape in shapes]
        table = np.resize(stacked("Cost's costs", costs, counts), len(game.reward_table))
        self.costs[term] = table, discount
        return _Piece({term: 1 / game.rate(discount)})

    def _share(self, states: kinds.States, less: kinds.States = ()) -> _Piece:
        game, discount = self.game, self.one_discount("a share of discounted time")
        marks = np.zeros((2, len(game.states)))
        for mark, named in zip(marks, (states, less), strict=True):
            mark[game.states_named(cast(Iterable[Hashable], named))] = 1
        key = marks.tobytes()
        self.costs[key] = (marks[0] - marks[1])[game.row_states], discount
        return _Piece({key: game.share_of_a_visit(discount) / game.rate(discount)})

    def _values(self, players: Iterable[int]) -> _Piece:
        game, slopes = self.game, dict[Hashable, float]()
        for player in players:
            discount = float(game.discounts[player])
            self.costs[player] = game.reward_table[:, player], discount
            slopes[player] = 1 / game.rate(discount)
        return _Piece(slopes)


def exact_goal(game: FiniteGame, concept: Chosen) -> Goal:
    """The goal in the objective's own units."""
    measures = _Measures(game)

    def terms_of(objective: kinds.Objective | None, sign: float = 1.0) -> list[list[_Piece]]:
        weighted = () if objective is None else objective.terms
        return [[piece.times(sign * w) for piece in measures.pieces(term)] for w, term in weighted]

    functions, levels = [terms_of(concept.objective)], [0.0]
    for limit in concept.subject_to:
        upper = 1.0 if limit.relation == "<=" else -1.0
        functions.append(terms_of(limit.objective, -upper if limit.objective.maximised else upper))
        levels.append(upper * limit.level)
    turns = np.ones(sum(map(len, functions)))
    for place, (weight, _) in enumerate(concept.objective.terms if concept.objective else ()):
        turns[place] = np.sign(weight)
    names = list(measures.costs)
    slopes, intercepts, starts, owners = [], [], [0], []
    for index, terms in enumerate(functions):
        for term in terms:
            slopes += [[piece.slopes.get(name, 0.0) for name in names] for piece in term]
            intercepts += [piece.intercept for piece in term]
            starts.append(len(intercepts))
            owners.append(index)
    costs = np.empty((game.offsets[-1], len(names)))
    for column, (cost, _) in enumerate(measures.costs.values()):
        costs[:, column] = cost
    # A one-shot game has the same occupancy at every discount.
    each = [0.0 if game.is_one_shot else own for _, own in measures.costs.values()]
    discounts, group = np.unique(each, return_inverse=True)
    sign = -1.0 if concept.objective is not None and concept.objective.maximised else 1.0
    return Goal(
        costs=costs,
        discounts=discounts,
        group=group.astype(np.int64),
        slopes=np.array(slopes, float).reshape(len(intercepts), len(names)),
        intercepts=np.array(intercepts, float),
        term_starts=np.array(starts, np.int64),
        function=np.array(owners, np.int64),
        turns=turns,
        constants=-np.array(levels),
        scales=np.ones(len(levels)),
        unit=sign,
        origin=0.0,
    )


def inequalities(game: FiniteGame, limits: Sequence[kinds.Limit]) -> tuple[Floats, Floats]:
    """Costs (rows, K) and levels (K,): the limits hold where no cost's mean is over its level."""
    _Measures(game).one_discount("a constrained equilibrium")
    goal, costs, levels = exact_goal(game, Chosen(None, limits)), [], []
    terms = [range(first, last) for first, last in pairwise(goal.term_starts)]
    for function, limit in enumerate(limits, 1):
        own = [terms[term] for term in np.flatnonzero(goal.function == function)]
        if math.prod(map(len, own)) > MAX_INEQUALITIES:
            raise InputError(f"{limit} stands for more than {MAX_INEQUALITIES} linear constraints")
        for pieces in map(list, product(*own)):
            costs.append(goal.costs @ goal.slopes[pieces].sum(axis=0))
            levels.append(-goal.constants[function] - goal.intercepts[pieces].sum())
    return np.stack(costs, axis=1), np.array(levels)
