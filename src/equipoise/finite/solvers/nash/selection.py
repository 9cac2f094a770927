"""Choosing an equilibrium of each state's one-shot game.

A state keeps its supports for as long as they hold an equilibrium, so that its values move
smoothly. When they no longer do, it takes the equilibrium that disturbs its values least.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import kernel, subroutine
from equipoise.core.progress import Budget
from equipoise.finite.solvers.layout import Layout
from equipoise.finite.solvers.nash.lemke import pivot_to_equilibrium
from equipoise.finite.solvers.nash.stage import continuations, expand
from equipoise.finite.solvers.nash.symmetry import Symmetry

_SOLVED = 1e-13  # a regret that is left alone
_USABLE = 1e-9  # a regret that still counts as an equilibrium
_EXPANSIONS = 7
_WELFARE = 0.2  # its weight against a jump in values
_ADOPT = 0.6  # of the slack: the regret of a row that may be taken up; the margin stops cycles
_BETTER = 1e-9  # how much less an equilibrium must cost than the one that it replaces


class Taste(NamedTuple):
    """How a state chooses among its equilibria."""

    costs: Floats = np.empty(0)  # (rows,) to be kept low; with none, welfare is kept high
    eagerness: float = 0.0  # the chance that a state which need not switch looks for a cheaper one
    mixes: bool = False  # whether it then looks among mixed equilibria too
    slack: float = 0.0  # the regret that a pure equilibrium may have


class _Work(NamedTuple):
    payoffs: Floats
    cross: Floats
    others: Floats
    tableau: Floats
    labels: Integers
    trial: Floats
    twins: Integers  # by slot of the state in hand: the slot that it copies
    outcome: Floats  # (2, N): the best advantage, and the one earned
    stop: np.ndarray  # (1,): set from another thread to cut pivoting short


class Selection:
    """Strategies that follow the values. With none to start from, welfare decides.

    Attributes:
        best, earned: (N, S): the advantage of the best action, and of the strategy, at the last
            values.
        switched: (S,): whether the state's supports changed.
        symmetry: What the strategies keep to, if anything.
    """

    def __init__(
        self,
        layout: Layout,
        rng: np.random.Generator,
        budget: Budget,
        strategies: Floats | None = None,
        symmetry: Symmetry | None = None,
    ) -> None:
        self.symmetry, self.taste = symmetry, Taste()
        self._layout, self._rng, self._budget = layout, rng, budget
        self._lengthy = (layout.bounds[:, -1] ** 3.0).sum() > 3e7
        self.strategies = np.zeros(layout.slots[-1]) if strategies is None else strategies.copy()
        self._outcomes = np.zeros((2, *layout.zero_values().shape))
        self.best, self.earned = self._outcomes
        self.switched = np.zeros(len(layout.bounds), bool)
        count, rows = layout.bounds.max(), layout.most_rows
        players = len(layout.discounts)
        self._work = _Work(
            np.empty(count), np.empty((count, count)), np.empty((rows, players)),
            np.empty((count, count + 3)), np.empty((2, count + 1), np.int64),
            np.empty(count), np.arange(count), np.empty((2, players)), np.zeros(1, bool),
        )  # fmt: skip

    def update(self, values: Floats, rivals: int, states: Integers | None = None) -> None:
        """Answer these values, in all states or in those given.

        A state that must switch compares `rivals` mixed equilibria with its pure ones.
        With no rivals, any equilibrium will do.
        """
        self._select(values, rivals, np.arange(len(self.switched)) if states is None else states)
        if (symmetry := self.symmetry) is not None:
            self.strategies[:] = self.strategies[symmetry.slots]
            self._outcomes[:] = [symmetry.tied(own) for own in self._outcomes]

    def _select(self, values: Floats, rivals: int, states: Integers) -> None:
        table = continuations(self._layout, values)
        twins = np.empty(0, np.int64) if self.symmetry is None else self.symmetry.slots
        select = partial(
            _select, self._layout, table, values, states, rivals, self.taste, twins, self._rng,
            self._work, self.strategies, self._outcomes, self.switched,
        )  # fmt: skip
        if not self._lengthy:
            return select()
        # This thread stays free to watch the budget, and to hear Ctrl-C.
        self._work.stop[0] = False
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(select)
            try:
                while not (wait([running], 0.05).done or self._budget.spent):
                    pass
            finally:
                self._work.stop[0] = True
        return running.result()


@kernel
def _select(
    layout: Layout,
    onward: Floats,
    values: Floats,
    states: Integers,
    rivals: int,
    taste: Taste,
    twins: Integers,
    rng: np.random.Generator,
    work: _Work,
    strategies: Floats,
    outcomes: Floats,
    switched: np.ndarray,
) -> None:
    """Solve the states in turn; `onward` is overwritten."""
    players, outcome = len(values), work.outcome
    for state in states:
        first = layout.slots[state]
        if len(twins):
            if twins[first] < first:  # the mirror image of an earlier state
                continue
            for a in range(layout.slots[state + 1] - first):
                work.twins[a] = twins[first + a] - first
        eager = taste.eagerness > 0 and rng.random() < taste.eagerness
        low, high = layout.offsets[state], layout.offsets[state + 1]
        table, choices, bounds = onward[low:high], layout.choices[low:high], layout.bounds[state]
        for row in range(high - low):
            for i in range(players):
                table[row, i] = (table[row, i] - values[i, state]) + layout.rewards[low + row, i]
        mix = strategies[first : layout.slots[state + 1]]
        trial = work.trial[: len(mix)]
        # `present` is the row that is played now, or past the last row where anyone mixes.
        fresh, present, stride = True, 0, len(table)
        for i in range(players):
            stride //= bounds[i + 1] - bounds[i]
            for a in range(bounds[i], bounds[i + 1]):
                fresh &= mix[a] == 0
                if mix[a] > 0:
                    present += (a - bounds[i]) * stride if mix[a] == 1 else len(table)
        lowest, switched[state] = np.inf, fresh
        # The starts: -1 is the present strategy, then come the rows, then random strategies.
        for start in range(0 if fresh else -1, len(table) + max(rivals, 3)):
            row, regret = present if start < 0 else start, 0.0
            slack = _SOLVED + taste.slack * (1.0 if start < 0 else _ADOPT)
            pure = row < len(table) and _is_stable(table, choices, bounds, row, slack)
            pure = pure and (not len(twins) or _is_symmetric(choices, work.twins, row))
            if pure:
                for a in range(len(mix)):
                    trial[a] = 0.0
                for i in range(players):
                    trial[choices[row, i]] = 1.0
                    outcome[0, i] = outcome[1, i] = table[row, i]
            elif 0 <= start < len(table):
                continue
            elif (fresh or eager) and not taste.mixes and start == len(table) and lowest < 1e12:
                break  # a pure equilibrium is the plainer answer
            else:
                for a in range(len(mix)):
                    trial[a] = mix[a] if start < 0 else rng.random() ** 3
                regret = _improve(table, choices, bounds, trial, start < 0, work)
            distance = cost = 0.0
            for i in range(players):
                distance += outcome[1, i] ** 2
                cost -= outcome[1, i]
            if len(taste.costs):
                cost = -_BETTER if start < 0 else 0.0
                for played in range(row if pure else 0, row + 1 if pure else len(table)):
                    part = taste.costs[low + played]
                    for i in range(players):
                        part *= trial[choices[played, i]]
                    cost += part
            score = (0.0 if fresh or eager else np.sqrt(distance)) + _WELFARE * cost
            if regret > _USABLE:
                score = 1e12 * (1 + regret)
            if start < 0 or score < lowest:
                lowest = score
                for a in range(len(mix)):
                    switched[state] |= (mix[a] > 0) != (trial[a] > 0)
                    mix[a] = trial[a]
                for i in range(players):
                    outcomes[0, i, state], outcomes[1, i, state] = outcome[0, i], outcome[1, i]
            if regret <= _USABLE and not (eager or (rivals and switched[state])):
                break


@subroutine
def _is_stable(table: Floats, choices: Integers, bounds: Integers, row: int, slack: float) -> bool:
    """Whether a row is a pure equilibrium."""
    stride = len(table)
    for i in range(len(bounds) - 1):
        stride //= bounds[i + 1] - bounds[i]
        for a in range(bounds[i], bounds[i + 1]):
            if table[row + (a - int(choices[row, i])) * stride, i] > table[row, i] + slack:
                return False
    return True


@subroutine
def _is_symmetric(choices: Integers, twins: Integers, row: int) -> bool:
    """Whether the twin of each action in the row is in the row."""
    found = 0
    for i in range(choices.shape[1]):
        for j in range(i + 1):
            found += twins[choices[row, i]] == choices[row, j]
    return found == choices.shape[1]


@subroutine
def _fold(bounds: Integers, mix: Floats, work: _Work) -> None:
    """Let a player's strategy act for those who copy it, and leave them one trivial choice."""
    for i in range(len(bounds) - 1):
        anchor = bounds[i]
        if work.twins[anchor] < anchor:
            for b in range(anchor, bounds[i + 1]):
                for a in range(len(mix)):
                    work.cross[a, work.twins[b]] += work.cross[a, b]
                    work.cross[a, b] = 0.0
                for a in range(len(mix)):
                    work.cross[b, a] = 0.0
                work.payoffs[b] = mix[b] = 0.0
            work.cross[anchor, anchor] = mix[anchor] = 1.0


@subroutine
def _improve(
    table: Floats, choices: Integers, bounds: Integers, mix: Floats, warm: bool, work: _Work
) -> float:
    """Move `mix` towards an equilibrium; gives its regret, and fills `work.outcome`."""
    payoffs, outcome = work.payoffs, work.outcome
    players = len(bounds) - 1
    regret = np.inf
    for left in range(_EXPANSIONS if players > 2 else 2, -1, -1):
        for a in range(len(mix)):
            mix[a] = mix[work.twins[a]]
        for i in range(players):
            total = 0.0
            for a in range(bounds[i], bounds[i + 1]):
                total += mix[a]
            for a in range(bounds[i], bounds[i + 1]):
                # Tiny pivots can leave nothing of a strategy.
                mix[a] = mix[a] / total if 0 < total < np.inf else 1 / (bounds[i + 1] - bounds[i])
        expand(table, choices, mix, payoffs, work.cross, work.others)
        regret = 0.0
        for i in range(players):
            best, earned = -np.inf, 0.0
            for a in range(bounds[i], bounds[i + 1]):
                best = max(best, payoffs[a])
                earned += payoffs[a] * mix[a]
            outcome[0, i], outcome[1, i] = best, earned
            regret = max(regret, best - earned)
        if not left or (warm and regret <= _SOLVED):
            break
        _fold(bounds, mix, work)
        if not pivot_to_equilibrium(
            payoffs, work.cross, bounds, mix, warm, work.tableau, work.labels, work.stop
        ):
            for a in range(len(mix)):
                mix[a] = mix[work.twins[a]]
            break
        warm = True
    return regret
