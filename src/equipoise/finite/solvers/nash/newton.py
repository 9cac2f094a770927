"""Newton's method on the equilibrium conditions, with each state's strategies eliminated.

The conditions are that each strategy sums to 1, and that for each action

    what it earns + its slack = its player's value in that state.

Each slot has one unknown, a step that raises its chance at the rate `rise` and lowers its slack
at the rate `fall`. Eliminating the steps, state by state, leaves a system in the N S values.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, gmres

from equipoise.core.arrays import Floats
from equipoise.core.kernels import kernel
from equipoise.core.progress import Budget
from equipoise.finite.solvers.layout import Layout
from equipoise.finite.solvers.nash.stage import Point, continuations, expand, measured
from equipoise.finite.solvers.tableau import invert


class NewtonSettings(NamedTuple):
    patience: int = 4  # steps that may fail to halve the error
    least_damping: float = 1e-9
    largest_factored: int = 2500  # values; above it GMRES keeps the memory linear


NEWTON = NewtonSettings()


def finish(layout: Layout, strategies: Floats, values: Floats, budget: Budget) -> Point:
    """The best of some steps. An action leaves at chance 0, and enters when it would gain."""
    system = Linearisation(layout)
    best, best_gains = point, gains = measured(layout, strategies, values)
    patience, caution = NEWTON.patience, 1e-3
    played = strategies > 0
    while patience and not best.exact and not budget.spent:
        # Ties make the conditions singular; damping picks the nearest of their solutions.
        damping = max(NEWTON.least_damping, caution * min(best.error, 1e-2))
        with np.errstate(all="ignore"):
            rise, fall = played.astype(np.float64), np.where(played, damping, 1.0)
            system.at(point.strategies, point.values, rise, fall)
            step, change = system.solve(gains * played, system.sum_errors)
            strategies = layout.normalised(np.where(played, point.strategies + step, 0.0).clip(0))
            point, gains = measured(layout, strategies, point.values + change)
        patience -= not point.error < 0.5 * best.error
        if point.error < best.error:
            best, best_gains = point, gains
        elif not point.error < 30 * best.error:
            point, gains, caution = best, best_gains, 300 * caution
        played = (point.strategies > 0) | (~played & (gains > 0.3 * point.error))
    return best


class Linearisation:
    """Work space for Newton steps on one game. Call `at`, then `solve`.

    Unless it is `coupled`, only `solve_apart` is of use, and no matrix is factored.
    """

    def __init__(self, layout: Layout, coupled: bool = True) -> None:
        self.layout = layout  # its rewards may be changed between steps
        self._shape = players, states = len(layout.discounts), len(layout.bounds)
        sizes = layout.bounds[:, -1] + players
        self._starts = np.append(0, (sizes**2).cumsum())
        self._inverses = np.empty(self._starts[-1])
        self._others = np.empty(layout.rewards.shape)
        self._weights = np.empty((len(layout.rewards), players, players))
        self.factored = coupled and players * states <= NEWTON.largest_factored
        self._matrix = np.empty((players * states,) * 2 if self.factored else (0, 0))
        self.action_errors = np.empty(layout.slots[-1])
        self.sum_errors = np.empty(self._shape)
        self.orientation = 1

    def at(self, strategies: Floats, values: Floats, rise: Floats, fall: Floats) -> None:
        """Linearise here. Sets the conditions' errors (slacks left out) and, where the system is
        `factored`, `orientation`: the sign of its determinant."""
        layout = self.layout
        table = continuations(layout, values)
        table += layout.rewards
        self.orientation = _eliminate(
            layout, table, strategies, values, rise, fall, self._starts,
            self._inverses, self._others, self._weights, self.action_errors, self.sum_errors,
        )  # fmt: skip
        if self.factored:
            self._matrix.fill(0.0)
            _assemble(layout, self._weights, self._matrix)
            self._factors, self._swaps, _ = lapack.dgetrf(self._matrix.T, overwrite_a=True)
            flips = np.count_nonzero(self._swaps != np.arange(len(self._swaps)))
            flips += np.count_nonzero(self._factors.diagonal() < 0)
            self.orientation *= -1 if flips % 2 else 1

    def solve(self, action_errors: Floats, sum_errors: Floats) -> tuple[Floats, Floats]:
        """The steps of the slots and of the values that cancel these errors."""
        layout = self.layout
        blocks = self._starts, self._inverses, self._others
        _, alone = _respond(layout, *blocks, layout.rewards[:0].copy(), action_errors, sum_errors)
        if self.factored:
            change = lapack.dgetrs(self._factors, self._swaps, alone.ravel(), trans=1)[0]
        else:
            system = LinearOperator((alone.size,) * 2, self._apply, dtype=float)
            change, _ = gmres(system, alone.ravel(), rtol=1e-8, restart=60, maxiter=4)
        change = change.reshape(self._shape)
        table = continuations(layout, change)
        return _respond(layout, *blocks, table, action_errors, sum_errors)[0], change

    def solve_apart(self, action_errors: Floats) -> Floats:
        """The steps that cancel these errors in each state's one-shot game, with values held."""
        blocks, held = (self._starts, self._inverses, self._others), np.zeros_like(self._others)
        return _respond(self.layout, *blocks, held, action_errors, self.sum_errors)[0]

    def _apply(self, change: Floats) -> Floats:
        table = continuations(self.layout, np.array(change).reshape(self._shape))
        by_row = np.einsum("rki,ri->kr", self._weights, table)
        return change + np.add.reduceat(by_row, self.layout.offsets[:-1], axis=1).ravel()


@kernel
def _eliminate(
    layout: Layout,
    table: Floats,
    strategies: Floats,
    values: Floats,
    rise: Floats,
    fall: Floats,
    starts: np.ndarray,
    inverses: Floats,
    others: Floats,
    weights: Floats,
    action_errors: Floats,
    sum_errors: Floats,
) -> int:
    """Invert each state's block; `weights[row, k, i]` is how i's payoff there lowers k's value."""
    players, states = values.shape
    bounds, choices = layout.bounds, layout.choices
    sign = 1
    for state in range(states):
        low, high = layout.offsets[state], layout.offsets[state + 1]
        first, count = layout.slots[state], bounds[state, players]
        size = count + players
        block = inverses[starts[state] : starts[state + 1]].reshape(size, size)
        mix, errors = strategies[first : first + count], action_errors[first : first + count]
        expand(table[low:high], choices[low:high], mix, errors, block, others[low:high])
        for i in range(players):
            for k in range(size):
                block[count + i, k] = block[k, count + i] = 0.0
        for i in range(players):
            total = 0.0
            for a in range(bounds[state, i], bounds[state, i + 1]):
                for b in range(count):
                    block[a, b] *= rise[first + b]
                block[a, a] = -fall[first + a]
                block[a, count + i] = -1.0
                block[count + i, a] = rise[first + a]
                errors[a] -= values[i, state]
                total += mix[a]
            sum_errors[i, state] = total - 1
        sign *= invert(block, size, np.empty(size, np.int64))
        for row in range(low, high):
            for k in range(players):
                for i in range(players):
                    weights[row, k, i] = block[count + k, choices[row, i]] * others[row, i]
    return sign


@kernel
def _assemble(layout: Layout, weights: Floats, matrix: Floats) -> None:
    states, players = len(layout.bounds), len(layout.discounts)
    indptr, successors, chances = layout.starts, layout.successors, layout.chances
    for state in range(states):
        for k in range(players):
            line = k * states + state
            matrix[line, line] = 1.0
            for row in range(layout.offsets[state], layout.offsets[state + 1]):
                for i in range(players):
                    weight = weights[row, k, i] * layout.discounts[i]
                    if weight != 0:
                        for entry in range(indptr[row], indptr[row + 1]):
                            matrix[line, i * states + successors[entry]] += weight * chances[entry]


@kernel
def _respond(
    layout: Layout,
    starts: np.ndarray,
    inverses: Floats,
    others: Floats,
    table: Floats,
    action_errors: Floats,
    sum_errors: Floats,
) -> tuple[Floats, Floats]:
    """Each state's own answer to the errors and to a change in its payoffs (empty: none)."""
    players, states = sum_errors.shape
    steps, changes = np.empty(len(action_errors)), np.empty(sum_errors.shape)
    errors = np.empty(len(action_errors) + players)
    for state in range(states):
        first, count = layout.slots[state], layout.bounds[state, players]
        size = count + players
        for a in range(count):
            errors[a] = action_errors[first + a]
        for i in range(players):
            errors[count + i] = sum_errors[i, state]
        if len(table):
            for row in range(layout.offsets[state], layout.offsets[state + 1]):
                for i in range(players):
                    errors[layout.choices[row, i]] += others[row, i] * table[row, i]
        for a in range(0 if len(table) else count, size):
            total, line = 0.0, np.uint64(starts[state] + a * size)
            for b in range(np.uint64(size)):
                total -= inverses[line + b] * errors[b]
            if a < count:
                steps[first + a] = total
            else:
                changes[a - count, state] = total
    return steps, changes
