"""Exa: Q(λ) on grids of states and actions, averaged over the k nearest grid states.

Each neighbour votes for its ε-greedy action with the weight 1 / (1 + distance²), and the mean vote
is played. Constraints enter as the penalty (23) of Valcarcel Macua et al., "Learning in Constrained
Stochastic Dynamic Potential Games".
"""

from __future__ import annotations

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from equipoise.continuous.game.policies import Policy, Table
from equipoise.continuous.learning.flattened import VIOLATION, FlatEnvironment
from equipoise.continuous.learning.methods import Exa
from equipoise.continuous.learning.safety_filter import SafetyFilter
from equipoise.core.arrays import Arrays, Floats, Integers, frozen
from equipoise.core.concepts import PotentialOptimum
from equipoise.core.errors import InputError
from equipoise.core.kernels import kernel
from equipoise.learning.blackbox import BlackBox
from equipoise.learning.learner import Learner, Task, episode_seed
from equipoise.learning.result import Learned

MAX_VALUES = 50_000_000


class _Settings(NamedTuple):
    kept_samples: int = 2000  # to fit `info["constraints"]`, which the final policy must keep
    nodes: int = 20_000  # at which the final vote is tabulated
    faint_trace: float = 1e-6  # below which a grid state learns nothing


_SETTINGS = _Settings()


class ExaLearner(Learner[Policy]):
    name = "Exa"

    def __init__(self, box: BlackBox, task: Task, options: Exa) -> None:
        super().__init__(box, task)
        if len(box.players) > 1 or not isinstance(task.concept, PotentialOptimum | None):
            raise InputError(
                "Exa finds the PotentialOptimum() of one reward, the potential: "
                "give it a Gymnasium environment, such as as_gymnasium(game)"
            )
        self._options, self._episodes = options, 0
        self._env = env = FlatEnvironment(box, _SETTINGS.kept_samples)
        spans = np.concatenate([env.state_high, env.action_high]) - env.input_low
        if env.modes is not None:
            raise InputError("Exa averages over nearby states, so it needs a Box of them")
        if not np.isfinite(spans).all():
            raise InputError(
                "Exa lays grids over the states and actions, so both need finite limits"
            )
        states, actions = len(env.state_low), len(env.action_low)
        shape = options.state_points**states, options.action_points**actions
        if math.prod(shape) > MAX_VALUES:
            raise InputError(
                f"Exa's grids have {shape[0]:,} states and {shape[1]:,} actions, and it keeps at "
                f"most {MAX_VALUES:,} values; lower state_points or action_points"
            )
        self._safety = SafetyFilter(env, task.constraints)
        # Distances count in grid cells. On a coarser scale the neighbours weigh nearly alike, and
        # none can tell its own vote's effect within the paper's run.
        cells = options.state_points - 1
        self._cell = np.where(spans[:states] > 0, spans[:states], 1) / cells
        self._points = _grid(np.zeros(states), np.full(states, cells), options.state_points)
        self._actions = _grid(env.action_low, env.action_high, options.action_points)
        # The faint noise breaks ties, so that the grid states do not all try the same action.
        self._set_values(1e-6 * np.random.default_rng(task.seed).random(shape))

    def play_round(self, rng: np.random.Generator) -> None:
        box, returns = self.box, list[float]()
        goal = box.steps + max(box.limit // 100, 10 * self._options.episode_steps)
        try:
            while box.open and box.steps < goal:
                returns.append(self._episode(None if returns else episode_seed(rng), rng))
        finally:
            if returns:
                self._record(float(np.mean(returns)))

    def result(self) -> Learned[Policy] | None:
        if not self.history:
            return None
        self._safety.update(self._env.samples)
        policy = self._safety.laid_out(self._safety.policy(self._tabulated()))
        value = self.history[-1].value
        return self._learned(policy, PotentialOptimum(), np.array([value]), value)

    def memory(self) -> Arrays:
        counts = np.array([self._episodes, self.violations])
        return {"values": self._table.values, "counts": counts} | self._env.memory()

    def recall(self, memory: Arrays) -> None:
        self._set_values(np.array(memory["values"], float).reshape(self._table.values.shape))
        self._episodes, self.violations = memory["counts"].tolist()
        self._env.recall(memory)

    def _set_values(self, values: Floats) -> None:
        neighbours = min(self._options.neighbours, len(self._points))
        self._table = new_table(self._points, self._actions, values, neighbours)

    def _scaled(self, state: Floats) -> Floats:
        return np.asarray((state - self._env.state_low) / self._cell)

    def _episode(self, seed: int | None, rng: np.random.Generator) -> float:
        """Play and learn; return the discounted reward, without the penalty."""
        env, table, options, discount = self._env, self._table, self._options, self.task.discount
        self._episodes += 1
        rate = options.rate / self._episodes**options.rate_decay
        env.reset(seed)
        table.traces[:], total = 0, 0.0
        locate(table, self._scaled(env.state))
        for step, draws in enumerate(rng.random((options.episode_steps, len(table.near)))):
            state, action = env.state, vote(table, draws, float(options.exploration))
            reply, constraints = env.step(action)
            (reward,) = reply.rewards
            if self.box.steps == 1:  # optimism: as if the first reward were paid for ever
                table.values[:] += max(reward, 0) / (1 - discount)
            if self._safety.known is not None:
                constraints = self._safety.known_values(state, action)
            breaches = [g for g in constraints.tolist() if g > VIOLATION]
            self.violations += bool(breaches)
            total += discount**step * reward
            reward -= options.penalty_weight * sum(g**options.penalty_power for g in breaches)
            kept = 0.0 if reply.terminated else discount
            update(table, reward, self._scaled(env.state), kept, rate, float(options.trace))
            if reply.terminated or reply.truncated or not self.box.open:
                break
        return total

    def _tabulated(self) -> Table:
        """The greedy vote on a fine grid: a rule that JAX can trace and a file can hold."""
        low, table = self._env.state_low, self._table
        count = max(self._options.state_points, int(_SETTINGS.nodes ** (1 / len(low))))
        axes = np.linspace(low, low + self._cell * self._points.max(), count).T
        votes, greedy = [], np.ones(len(table.near))
        for node in self._scaled(np.array(list(product(*axes)))):
            locate(table, node)
            votes.append(vote(table, greedy, 0.0))
        actions = np.array(votes).reshape(*[count] * len(low), -1)
        return Table(tuple(frozen(axes)), frozen(actions))


def _grid(low: Floats, high: Floats, points: int) -> Floats:
    return np.array(list(product(*np.linspace(low, high, points).T)))


class QTable(NamedTuple):
    """G grid states by M grid actions.

    Each grid state's actions lie in blocks that keep their own best, so that finding the best
    action after an update reads about sqrt(M) values.
    """

    points: Floats  # (G, S), in grid cells
    actions: Floats  # (M, A)
    values: Floats  # (G, M)
    block_best: Integers  # (G, blocks)
    best: Integers  # (G,)
    live: Integers  # (G,): the action that each grid state last voted for
    traces: Floats  # (G,)
    near: Integers  # (k,): the current state's neighbours
    weights: Floats  # (k,)


def new_table(points: Floats, actions: Floats, values: Floats, neighbours: int) -> QTable:
    size = _block_size(len(actions))
    firsts = range(0, len(actions), size)
    return QTable(
        points,
        actions,
        values,
        np.stack([first + values[:, first : first + size].argmax(axis=1) for first in firsts], 1),
        values.argmax(axis=1),
        np.zeros(len(points), np.int64),
        np.zeros(len(points)),
        np.zeros(neighbours, np.int64),
        np.zeros(neighbours),
    )


@kernel
def _block_size(actions: int) -> int:
    return math.ceil(math.sqrt(actions))


@kernel
def locate(table: QTable, state: Floats) -> float:
    """Find the scaled state's neighbours and their weights, and return its value."""
    near, distances = table.near, table.weights
    distances[:] = np.inf
    for point in range(len(table.points)):
        distance = 0.0
        for axis in range(len(state)):
            distance += (table.points[point, axis] - state[axis]) ** 2
        place = len(near) - 1
        if distance < distances[place]:
            while place > 0 and distances[place - 1] > distance:
                near[place], distances[place] = near[place - 1], distances[place - 1]
                place -= 1
            near[place], distances[place] = point, distance
    table.weights[:] = 1 / (1 + distances)
    table.weights[:] /= table.weights.sum()
    value = 0.0
    for k, point in enumerate(near):
        value += table.weights[k] * table.values[point, table.best[point]]
    return value


@kernel
def vote(table: QTable, draws: Floats, exploration: float) -> Floats:
    """The weighted mean of the neighbours' choices, which become live."""
    action = np.zeros(table.actions.shape[1])
    for k in range(len(table.near)):
        point, choice = table.near[k], table.best[table.near[k]]
        if draws[k] < exploration:
            choice = min(int(draws[k] / exploration * len(table.actions)), len(table.actions) - 1)
        table.live[point], table.traces[point] = choice, table.weights[k]
        for axis in range(len(action)):
            action[axis] += table.weights[k] * table.actions[choice, axis]
    return action


@kernel
def update(
    table: QTable, reward: float, next_state: Floats, discount: float, rate: float, decay: float
) -> None:
    """Learn from the step that led to the scaled state `next_state`, and move there."""
    error = reward
    for k in range(len(table.near)):
        error -= table.weights[k] * table.values[table.near[k], table.live[table.near[k]]]
    error += discount * locate(table, next_state)
    size = _block_size(len(table.actions))
    for point in np.flatnonzero(table.traces > _SETTINGS.faint_trace):
        values, leaders, action = table.values[point], table.block_best[point], table.live[point]
        values[action] += rate * error * table.traces[point]
        table.traces[point] *= decay
        if error < 0 or action != table.best[point]:
            first = action - action % size
            leaders[action // size] = first + values[first : first + size].argmax()
            for other in leaders:
                if values[other] > values[table.best[point]]:
                    table.best[point] = other
