"""Newton's method on the incentive constraints of the whole game.

Each step is a linear program in the changes of the policy and of the values, so a broken
incentive in one state can be mended by the values of others. Sweeps cannot do that: they would
jump to another equilibrium, and lose what descent has gained.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from equipoise import evaluation, progress
from equipoise.arrays import Floats
from equipoise.solvers.finite import goal_program
from equipoise.solvers.finite.correlated.incentives import incentives_of
from equipoise.solvers.finite.correlated.task import Task
from equipoise.solvers.finite.goal_program import Body, Entries
from equipoise.solvers.finite.program import Program

_STEPS = 8
# A step asks only for this share of the error to remain. The constraints of a mixed equilibrium
# depend on each other, and their linear models may admit no point where the true ones do.
_REMAINDER = 1e-3
_LOOSE = 300  # constraints with this many times the error to spare are left out of a step
_PENALTY = 1e6


class Newton:
    """Steps that use only the recommendations that `policy` already makes, unless `anywhere`."""

    def __init__(self, task: Task, policy: Floats, anywhere: bool) -> None:
        game, model = task.game, task.model
        self._game, self._goal, self._budget = game, task.goal, task.budget
        usable = np.ones(len(policy), bool)
        for player in range(0 if anywhere else len(game.players)):
            own = game.row_moves(player)
            usable &= np.bincount(own, policy)[own] > 0
        self._rows = np.flatnonzero(usable)
        self._incentives = entries = incentives_of(model, self._rows)
        self._column = np.searchsorted(self._rows, entries.told)
        # How each entry's gain changes with the values, which are numbered player by player.
        change = game.transitions[entries.played] - game.transitions[entries.told]
        player = np.repeat(entries.player, np.diff(change.indptr))
        self._change = sparse.csr_array(
            (
                change.data * game.discounts[player],
                change.indices + player * len(game.states),
                change.indptr,
            ),
            shape=(len(entries.told), model.counts.size),
        )
        self._program = Program(warm=False)

    def restore(self, policy: Floats, accuracy: float, ceiling: float = math.inf) -> Floats:
        """The nearest equilibrium within the limits and with a loss up to `ceiling`, if found."""
        least, best, setbacks = math.inf, policy, 0
        for _ in range(_STEPS):
            payoffs, regrets = self._evaluate(policy)
            functions = self._goal.at(self._game, policy)
            functions[0] -= ceiling
            error = max(regrets.max(initial=0), functions.max())
            progress.report(f"Newton steps: error {error:.1e}")
            setbacks += error > 0.5 * least
            if error < least:
                least, best = error, policy
            if error <= accuracy or setbacks > 2 or self._budget.spent:
                break
            if (moved := self._step(policy, payoffs, regrets, error, ceiling)) is None:
                break
            policy = moved
        return best

    def improve(self, policy: Floats, radius: float) -> Floats | None:
        """The step of at most `radius` in each probability that lowers the loss most."""
        return self._step(policy, *self._evaluate(policy), radius, None)

    def _evaluate(self, policy: Floats) -> tuple[Floats, Floats]:
        """Each row's advantage to each player, and each constraint's gain."""
        game, entries = self._game, self._incentives
        values = evaluation.values(game, policy, game.unit_rewards)
        payoffs = (
            evaluation.action_values(game, values, game.unit_rewards) - values[game.row_states]
        )
        gains = entries.gains(payoffs) * policy[entries.told]
        return payoffs, np.bincount(entries.constraint, gains, entries.constraints)

    def _step(
        self, policy: Floats, payoffs: Floats, regrets: Floats, unit: float, ceiling: float | None
    ) -> Floats | None:
        """Mend the constraints under a `ceiling`; with none, lower the loss within `unit`.

        The variables, in `unit`s: rises and falls of probabilities, changes of values, and the
        error that remains. The rows: incentives, Bellman's equation, and sums of probabilities.
        """
        game, rows, mending = self._game, self._rows, ceiling is not None
        count, values, constraints = len(rows), game.action_counts.size, len(regrets)
        equations = np.zeros(values + len(game.states))
        loose = regrets < -_LOOSE * unit
        reach = math.inf if mending else 1.0
        rates, base = self._measure_rates(policy)
        body = Body(
            entries=self._jacobian(policy, payoffs),
            rows=(
                np.concatenate([np.full(constraints, -np.inf), equations]),
                np.concatenate([np.where(loose, np.inf, -regrets / unit), equations]),
            ),
            columns=(
                np.concatenate(
                    [np.zeros(2 * count), np.full(values, -np.inf), [_REMAINDER * mending]]
                ),
                np.concatenate(
                    [
                        np.full(count, reach),
                        (policy[rows] / unit).clip(0, reach),
                        np.full(values + 1, np.inf),
                    ]
                ),
            ),
            cost=np.concatenate(
                [np.full(2 * count, 1.0 if mending else 1e-7), np.zeros(values), [_PENALTY]]
            ),
            rates=np.hstack([rates, -rates, np.zeros((len(rates), values + 1))]),
            base=base,
            unit=unit,
        )
        answer = goal_program.minimise(
            self._program,
            self._goal,
            body,
            weight=0.0 if mending else 1.0,
            ceiling=math.inf if ceiling is None else ceiling,
            penalty=_PENALTY,
            seconds=self._budget.seconds_left,
        )
        if answer.status != "optimal":
            return None
        moved = policy.copy()
        moved[rows] += unit * (answer.point[:count] - answer.point[count : 2 * count])
        return game.normalised(moved.clip(0))

    def _jacobian(self, policy: Floats, payoffs: Floats) -> list[Entries]:
        game, entries, rows = self._game, self._incentives, self._rows
        count, (states, players) = len(rows), game.action_counts.shape
        columns, state, top = np.arange(count), game.row_states[rows], entries.constraints
        by_policy = [
            Entries(entries.constraint, self._column, entries.gains(payoffs)),
            *(Entries(top + i * states + state, columns, payoffs[rows, i]) for i in range(players)),
            Entries(top + players * states + state, columns, np.ones(count)),
        ]
        used = np.flatnonzero(policy[entries.told] > 0)
        weights = sparse.csr_array(
            (policy[entries.told[used]], (entries.constraint[used], used)),
            shape=(top, len(entries.told)),
        )
        by_value, play = (weights @ self._change).tocoo(), evaluation.chain(game, policy).tocoo()
        values = np.arange(players * states)
        return [
            *by_policy,
            *(Entries(part.rows, count + part.columns, -part.data) for part in by_policy),
            Entries(by_value.row, 2 * count + by_value.col, by_value.data),
            *(
                Entries(
                    top + i * states + play.row, 2 * count + i * states + play.col, own * play.data
                )
                for i, own in enumerate(game.discounts)
            ),
            Entries(top + values, 2 * count + values, -np.ones(len(values))),
            Entries(np.arange(top), np.full(top, 2 * count + len(values)), -np.ones(top)),
        ]

    def _measure_rates(self, policy: Floats) -> tuple[Floats, Floats]:
        """The measures' slopes in the usable probabilities, and the measures."""
        game, goal = self._game, self._goal
        weights = evaluation.by_state(game, policy)
        play = weights @ game.transitions
        rates, base = np.empty((len(goal.group), len(self._rows))), np.empty(len(goal.group))
        for measure, discount in enumerate(goal.discounts[goal.group]):
            costs = goal.costs[:, measure]
            to_go = evaluation.discounted_sum(play, discount, weights @ costs)
            advantage = costs + game.transitions @ (discount * to_go) - to_go[game.row_states]
            shares = evaluation.visitation(game, policy, discount)[game.row_states]
            rates[measure], base[measure] = (
                (shares * advantage)[self._rows],
                shares * policy @ costs,
            )
        return rates, base
