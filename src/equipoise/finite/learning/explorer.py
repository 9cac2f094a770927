"""Exploration by planning on counts, which seeks out the (state, joint action) rows tried least.

A row pays the bonus 1 / (1 + tries)², by which a try lowers the estimates' total variance. Each
round runs value iteration on these bonuses. Within it, a Q-learning step corrects the row just
played, so that play leaves a state once it has served. An episode is given up when a new one
promises more.
"""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from equipoise.core.arrays import Arrays, Floats, Integers
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.learning.tabular import Renumbered, TabularEnvironment
from equipoise.finite.learning.tally import Batch, Tally
from equipoise.learning.blackbox import BlackBox, Reply
from equipoise.learning.learner import episode_seed


class _Settings(NamedTuple):
    least_horizon: float = 20  # steps, of the discount on bonuses
    most_sweeps: int = 200  # of value iteration in a round, and one more for each state
    accuracy: float = 1e-3  # the relative change of values at which the sweeps end
    extra_starts: int = 8  # resets a round that only sample the initial distribution
    least_rate: float = 0.1  # of Q-learning


_SETTINGS = _Settings()
_Step = tuple[int, list[float], int]  # the row, the rewards and costs, and the successor


class Explorer:
    def __init__(
        self, box: BlackBox, horizon: int | None = None, cost_names: tuple[str, ...] = ()
    ) -> None:
        self.env = TabularEnvironment(box, horizon, cost_names)
        self._forget()

    def explore(self, steps: int, rng: np.random.Generator, counts: Floats | None = None) -> Batch:
        """Take up to `steps` steps. `counts`, if given, stand in for the tries of tried rows."""
        tries = self.tally.tries
        counted = tries if counts is None else np.where(tries > 0, counts, 0)
        return self._recorded(self._play(steps, rng, counted))

    def follow(
        self, policy: Floats, steps: int, length: int, rng: np.random.Generator
    ) -> tuple[Batch, Integers]:
        """Play a (rows,) policy in episodes of at most `length`; also each step's time."""
        env, box, times = self.env, self.env.box, []
        chances = policy.reshape(env.states, -1).cumsum(axis=1)

        @cache
        def menu(state: int) -> tuple[list[float], list[int]]:
            return chances[state].tolist(), self.tally.played_rows(np.array([state]))[0].tolist()

        def play(goal: int) -> Iterator[_Step]:
            seed: int | None = episode_seed(rng)
            while box.steps < goal and box.open:
                state, seed = self._start(seed), None
                for time in range(min(length, goal - box.steps)):
                    ends, rows = menu(state)
                    row = rows[bisect(ends, rng.random() * ends[-1])]
                    reply = env.step(row % env.width)
                    state = self._enter(reply)
                    times.append(time)
                    yield row, reply.rewards + env.costs(reply), state
                    if reply.terminated or reply.truncated or not box.open:
                        break

        batch = self._recorded(play(box.steps + steps))
        return batch, np.array(times[: len(batch.rows)], int)

    def estimated_game(
        self, discount: float, penalties: Floats | float = 0.0, tally: Tally | None = None
    ) -> FiniteGame:
        """The game that the counts suggest, with (rows, 1) `penalties` taken from its rewards."""
        env = self.env
        return (tally or self.tally).game(
            discount,
            env.action_counts,
            penalties,
            env.horizon,
            states=env.state_labels(),
            actions=env.action_labels(),
            players=env.box.players,
        )

    def memory(self) -> Arrays:
        return self.tally.memory() | {"joint": np.array(self.env.joint), "worth": self._values}

    def recall(self, memory: Arrays) -> None:
        self.env.number_states(bool(memory["joint"]))
        self._forget()
        self.tally.recall(memory)
        self._values[:] = memory["worth"]

    def _forget(self) -> None:
        env = self.env
        self.tally = Tally(env.states, env.axes, len(env.action_counts), env.cost_names)
        self._values = np.zeros(env.states)

    def _recorded(self, steps: Iterator[_Step]) -> Batch:
        """Add the steps to `tally`, also if the environment fails."""
        taken: list[_Step] = []
        try:
            taken.extend(steps)
        except Renumbered:
            self._forget()
            taken.clear()
        finally:
            rows, rewards, successors = ([step[part] for step in taken] for part in range(3))
            players = len(self.env.action_counts)
            both = np.reshape(rewards, (-1, players + len(self.env.cost_names)))
            paid, costs = np.split(both, [players], axis=1)
            batch = Batch(np.array(rows, int), paid, np.array(successors, int), costs)
            self.tally.add(batch)
        return batch

    def _enter(self, reply: Reply) -> int:
        """The state that play has come to, or the number of states where it has ended."""
        env, tally = self.env, self.tally
        if reply.terminated:
            if reply.states:
                tally.final[env.state(reply)] = True
            return env.states
        state = env.state(reply)
        if not tally.seen[state] and (allowed := env.allowed(reply)) is not None:
            tally.allowed[state], tally.seen[state] = allowed, True
        return state

    def _start(self, seed: int | None = None) -> int:
        state = self._enter(self.env.reset(seed))
        self.tally.starts[state] += 1
        return state

    def _discount(self) -> float:
        """Patient enough that the bonus of the farthest state is felt at the start."""
        tally, moves = self.tally, self.tally.moves.tocoo()
        ends = (moves.row // tally.width).astype(np.int32), moves.col.astype(np.int32)
        graph = sparse.csr_array((np.ones(moves.nnz), ends), shape=(tally.states + 1,) * 2)
        starts = np.flatnonzero(tally.starts)
        steps = csgraph.dijkstra(graph, indices=starts, unweighted=True, min_only=True)
        return 1 - 1 / float(steps.max(where=steps < np.inf, initial=_SETTINGS.least_horizon))

    def _plan(
        self, rng: np.random.Generator, counts: np.ndarray, discount: float
    ) -> tuple[Floats, float]:
        """Each row's bonus with all that it leads to, (S, width), and the same for a reset."""
        tally = self.tally
        # The faint noise breaks ties, so that no action is always tried first.
        scores = (1 + 1e-9 * rng.random((tally.states, tally.width))) / (1 - discount)
        if not len(seen := np.flatnonzero(tally.seen)):
            return scores, 0.0
        rows = seen[:, None] * tally.width + np.arange(tally.width)
        tries = tally.tries[rows]
        bonus = np.where(tries > 0, 1 / (1 + counts[rows]) ** 2, scores[seen])
        bonus[tally.played_rows(seen) != rows] = -np.inf
        moves, weight = tally.moves[rows.ravel()].astype(float), discount / tries.clip(1)
        starts = tally.starts / tally.starts.sum()
        for _ in range(_SETTINGS.most_sweeps + len(seen)):
            restart = float(starts @ self._values)
            ahead = np.append(np.maximum(self._values, discount * restart), restart)
            planned = bonus + weight * (moves @ ahead).reshape(tries.shape)
            before, self._values[seen] = self._values[seen], planned.max(axis=1)
            if np.allclose(before, self._values[seen], _SETTINGS.accuracy, 0):
                break
        scores[seen] = planned
        return scores, restart

    def _play(self, steps: int, rng: np.random.Generator, counts: np.ndarray) -> Iterator[_Step]:
        env, tally, box = self.env, self.tally, self.env.box
        discount, least_rate, goal = self._discount(), _SETTINGS.least_rate, box.steps + steps
        planned, restart = self._plan(rng, counts, discount)
        planned_for = tally.seen.copy()

        @cache
        def lists(state: int) -> tuple[list[float], list[float]]:
            """A state's scores and tries, which one step reads far faster than it reads arrays."""
            own = state * env.width + np.arange(env.width)
            if not planned_for[state]:
                planned[state, tally.played_rows(np.array([state]))[0] != own] = -math.inf
            return planned[state].tolist(), counts[own].tolist()

        state = self._start(episode_seed(rng))
        for _ in range(_SETTINGS.extra_starts):
            state = self._start()
        while box.steps < goal and box.open:
            score, tried = lists(state)
            action = score.index(max(score))
            reply = env.step(action)
            successor = self._enter(reply)
            goes_on = not reply.terminated and tally.seen[successor]
            value = max(lists(successor)[0]) if goes_on else restart
            yield state * env.width + action, reply.rewards + env.costs(reply), successor
            count = tried[action] = tried[action] + 1
            future = score[action] - 1 / count**2
            future += max(1 / count, least_rate) * (discount * value - future)
            score[action] = future + 1 / (1 + count) ** 2
            if reply.terminated or reply.truncated or value < discount * restart:
                state = self._start()
                restart += least_rate * (max(lists(state)[0]) - restart)
            else:
                state = successor
