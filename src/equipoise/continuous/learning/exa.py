"""Exa with the penalty (23), as the potential-games paper runs it."""

from __future__ import annotations

import math
from itertools import product

import numpy as np

from equipoise.continuous.game.policies import Table
from equipoise.continuous.learning import exa_kernel
from equipoise.continuous.learning.guard import Guard
from equipoise.continuous.learning.samples import VIOLATION, Samples, extended
from equipoise.continuous.learning.view import ContinuousView
from equipoise.core.arrays import Arrays, Floats, frozen
from equipoise.core.concepts import PotentialOptimum
from equipoise.core.errors import InputError
from equipoise.learning.blackbox import BlackBox
from equipoise.learning.learner import Learner, Task, episode_seed
from equipoise.learning.methods import Exa
from equipoise.learning.result import Learned, Record

MAX_VALUES = 50_000_000
_KEPT_SAMPLES = 2000  # to fit `info["constraints"]`, which the final policy must keep
_NODES = 20_000  # at which the final vote is tabulated


class ExaLearner(Learner):
    def __init__(self, box: BlackBox, task: Task, options: Exa) -> None:
        super().__init__(box, task)
        if len(box.players) > 1 or not isinstance(task.concept, PotentialOptimum | None):
            raise InputError(
                "Exa finds the PotentialOptimum() of one reward, the potential: "
                "give it a Gymnasium environment, such as as_gymnasium(game)"
            )
        self._options, self._view = options, ContinuousView(box)
        view = self._view
        spans = np.concatenate([view.state_high, view.action_high]) - view.input_low
        if not np.isfinite(spans).all():
            raise InputError(
                "Exa lays grids over the states and actions, so both need finite limits"
            )
        states, actions = len(view.state_low), len(view.action_low)
        shape = options.state_points**states, options.action_points**actions
        if math.prod(shape) > MAX_VALUES:
            raise InputError(
                f"Exa's grids have {shape[0]:,} states and {shape[1]:,} actions, and it keeps at "
                f"most {MAX_VALUES:,} values; lower state_points or action_points"
            )
        self._guard = Guard(view, task.constraints)
        # Distances count in grid cells. On a coarser scale the neighbours weigh nearly alike, and
        # none can tell its own vote's effect within the paper's run.
        cells = options.state_points - 1
        self._cell = np.where(spans[:states] > 0, spans[:states], 1) / cells
        self._points = _grid(np.zeros(states), np.full(states, cells), options.state_points)
        self._actions = _grid(view.action_low, view.action_high, options.action_points)
        # The faint noise breaks ties, so that the grid states do not all try the same action.
        self._set_values(1e-6 * np.random.default_rng(task.seed).random(shape))
        self._episodes = self._violations = 0
        self._samples: Samples | None = None

    def play_round(self, rng: np.random.Generator) -> None:
        box, returns = self.box, list[float]()
        goal = box.steps + max(box.limit // 100, 10 * self._options.episode_steps)
        try:
            while box.open and box.steps < goal:
                returns.append(self._episode(None if returns else episode_seed(rng), rng))
        finally:
            if returns:
                self.record(Record(box.steps, float(np.mean(returns)), None, self._violations))

    def result(self) -> Learned | None:
        if not self.history:
            return None
        if self._samples is not None:
            self._guard.update(self._samples)
        return Learned(
            policy=self._guard.policy(self._tabulated()),
            concept=PotentialOptimum(),
            method="Exa",
            values=frozen(np.array([self.history[-1].value])),
            objective=self.history[-1].value,
            history=tuple(self.history),
            steps=self.box.steps,
            violations=self._violations,
            _model=None,
            _verdict=None,
        )

    def memory(self) -> Arrays:
        counts = np.array([self._episodes, self._violations])
        samples = {} if self._samples is None else self._samples._asdict()
        return {"values": self._table.values, "counts": counts} | samples

    def recall(self, memory: Arrays) -> None:
        self._set_values(np.array(memory["values"], float).reshape(self._table.values.shape))
        self._episodes, self._violations = memory["counts"].tolist()
        if "states" in memory:
            self._samples = Samples(*(memory[name] for name in Samples._fields))
            self._view.limit_count = self._samples.limits.shape[1]

    def _set_values(self, values: Floats) -> None:
        neighbours = min(self._options.neighbours, len(self._points))
        self._table = exa_kernel.new_table(self._points, self._actions, values, neighbours)

    def _scaled(self, state: Floats) -> Floats:
        return np.asarray((state - self._view.state_low) / self._cell)

    def _episode(self, seed: int | None, rng: np.random.Generator) -> float:
        """Play and learn; return the discounted reward, without the penalty."""
        view, table, options, discount = self._view, self._table, self._options, self.task.discount
        self._episodes += 1
        rate = options.rate / self._episodes**options.rate_decay
        state, total, rows = view.reset(seed), 0.0, list[tuple[object, ...]]()
        table.traces[:] = 0
        exa_kernel.locate(table, self._scaled(state))
        for step, draws in enumerate(rng.random((options.episode_steps, len(table.near)))):
            action = exa_kernel.vote(table, draws, float(options.exploration))
            next_state, (reward,), reported, ended, truncated = view.step(state, action)
            if self.box.steps == 1:  # optimism: as if the first reward were paid for ever
                table.values[:] += max(reward, 0) / (1 - discount)
            if self.box.steps <= _KEPT_SAMPLES:
                rows.append((state, action, [reward], next_state, reported, ended, not step))
            known = self._guard.known is not None
            limits = self._guard.known_values(state, action) if known else reported
            breaches = [limit for limit in limits.tolist() if limit > VIOLATION]
            self._violations += bool(breaches)
            total += discount**step * reward
            reward -= options.penalty_weight * sum(g**options.penalty_power for g in breaches)
            kept = 0.0 if ended else discount
            exa_kernel.update(
                table, reward, self._scaled(next_state), kept, rate, float(options.trace)
            )
            if ended or truncated or not self.box.open:
                break
            state = next_state
        self._samples = extended(self._samples, rows)
        return total

    def _tabulated(self) -> Table:
        """The greedy vote on a fine grid: a rule that JAX can trace and a file can hold."""
        low, table = self._view.state_low, self._table
        count = max(self._options.state_points, int(_NODES ** (1 / len(low))))
        axes = np.linspace(low, low + self._cell * self._points.max(), count).T
        votes, greedy = [], np.ones(len(table.near))
        for node in self._scaled(np.array(list(product(*axes)))):
            exa_kernel.locate(table, node)
            votes.append(exa_kernel.vote(table, greedy, 0.0))
        actions = np.array(votes).reshape(*[count] * len(low), -1)
        return Table(tuple(frozen(axes)), frozen(actions))


def _grid(low: Floats, high: Floats, points: int) -> Floats:
    return np.array(list(product(*np.linspace(low, high, points).T)))
