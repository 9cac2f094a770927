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
from equipoise.core.kernels import inner_kernel, kernel
from equipoise.core.progress import Budget
from equipoise.finite.solvers.layout import Layout
from equipoise.finite.solvers.nash.lemke import pivot_to_equilibrium
from equipoise.finite.solvers.nash.stage import continuations, expand

_SOLVED = 1e-13  # a regret that is left alone
_USABLE = 1e-9  # a regret that still counts as an equilibrium
_EXPANSIONS = 7
_WELFARE = 0.2  # its weight against a jump in values


class _Work(NamedTuple):
    payoffs: Floats
    cross: Floats
    others: Floats
    tableau: Floats
    labels: Integers
    trial: Floats
    outcome: Floats  # (2, N): the best advantage, and the one earned
    stop: np.ndarray  # (1,): set from another thread to cut pivoting short


class Selection:
    """Strategies that follow the values. With none to start from, welfare decides.

    Attributes
    ----------
    best, earned
        (N, S): the advantage of the best action, and of the strategy, at the last values.
    switched
        (S,): whether the state's supports changed.
    """

    def __init__(
        self,
        layout: Layout,
        rng: np.random.Generator,
        budget: Budget,
        strategies: Floats | None = None,
    ) -> None:
        self._layout, self._rng, self._budget = layout, rng, budget
        self._lengthy = (layout.bounds[:, -1] ** 3.0).sum() > 3e7
        self.strategies = np.zeros(layout.slots[-1]) if strategies is None else strategies.copy()
        self._outcomes = np.zeros((2, *layout.zero_values().shape))
        self.best, self.earned = self._outcomes
        self.switched = np.zeros(len(layout.bounds), bool)
        count, rows = layout.bounds.max(), np.diff(layout.offsets).max()
        players = len(layout.discounts)
        self._work = _Work(
            np.empty(count), np.empty((count, count)), np.empty((rows, players)),
            np.empty((count, count + 3)), np.empty((2, count + 1), np.int64),
            np.empty(count), np.empty((2, players)), np.zeros(1, bool),
        )  # fmt: skip

    def update(self, values: Floats, rivals: int) -> None:
        """Answer these values.

        A state that must switch compares `rivals` mixed equilibria with its pure ones.
        With no rivals, any equilibrium will do.
        """
        table = continuations(self._layout, values)
        select = partial(
            _select, self._layout, table, values, rivals, self._rng, self._work,
            self.strategies, self._outcomes, self.switched,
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
    rivals: int,
    rng: np.random.Generator,
    work: _Work,
    strategies: Floats,
    outcomes: Floats,
    switched: np.ndarray,
) -> None:
    """Solve every state in turn; `onward` is overwritten."""
    players, states = values.shape
    outcome = work.outcome
    for state in range(states):
        low, high = layout.offsets[state], layout.offsets[state + 1]
        table, choices, bounds = onward[low:high], layout.choices[low:high], layout.bounds[state]
        for row in range(high - low):
            for i in range(players):
                table[row, i] = (table[row, i] - values[i, state]) + layout.rewards[low + row, i]
        mix = strategies[layout.slots[state] : layout.slots[state + 1]]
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
            if row < len(table) and _is_stable(table, choices, bounds, row):
                for a in range(len(mix)):
                    trial[a] = 0.0
                for i in range(players):
                    trial[choices[row, i]] = 1.0
                    outcome[0, i] = outcome[1, i] = table[row, i]
            elif 0 <= start < len(table):
                continue
            elif fresh and start == len(table) and lowest < np.inf:
                break  # a pure equilibrium is the plainer answer
            else:
                for a in range(len(mix)):
                    trial[a] = mix[a] if start < 0 else rng.random() ** 3
                regret = _improve(table, choices, bounds, trial, start < 0, work)
            distance = welfare = 0.0
            for i in range(players):
                distance += outcome[1, i] ** 2
                welfare += outcome[1, i]
            score = (0.0 if fresh else np.sqrt(distance)) - _WELFARE * welfare
            if regret > _USABLE:
                score = 1e12 * (1 + regret)
            if start < 0 or score < lowest:
                lowest = score
                for a in range(len(mix)):
                    switched[state] |= (mix[a] > 0) != (trial[a] > 0)
                    mix[a] = trial[a]
                for i in range(players):
                    outcomes[0, i, state], outcomes[1, i, state] = outcome[0, i], outcome[1, i]
            if regret <= _USABLE and not (rivals and switched[state]):
                break


@inner_kernel
def _is_stable(table: Floats, choices: Integers, bounds: Integers, row: int) -> bool:
    """Whether a row is a pure equilibrium."""
    stride = len(table)
    for i in range(len(bounds) - 1):
        stride //= bounds[i + 1] - bounds[i]
        for a in range(bounds[i], bounds[i + 1]):
            if table[row + (a - int(choices[row, i])) * stride, i] > table[row, i] + _SOLVED:
                return False
    return True


@inner_kernel
def _improve(
    table: Floats, choices: Integers, bounds: Integers, mix: Floats, warm: bool, work: _Work
) -> float:
    """Move `mix` towards an equilibrium; gives its regret, and fills `work.outcome`."""
    payoffs, outcome = work.payoffs, work.outcome
    players = len(bounds) - 1
    regret = np.inf
    for left in range(_EXPANSIONS if players > 2 else 2, -1, -1):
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
        if not pivot_to_equilibrium(
            payoffs, work.cross, bounds, mix, warm, work.tableau, work.labels, work.stop
        ):
            break
        warm = True
    return regret
