"""Exploration by planning on counts, which seeks out the (state, joint action) rows tried least.

A row pays the bonus 1 / (1 + tries)², by which a try lowers the estimates' total variance. Each
round runs value iteration on these bonuses. Within it, a Q-learning step corrects the row just
played, so that play leaves a state once it has served. An episode is given up when a new one
promises more.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Arrays, Floats
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.learning.tabular import Renumbered, TabularEnvironment
from equipoise.finite.learning.tally import Batch, Tally
from equipoise.learning.blackbox import BlackBox, Reply
from equipoise.learning.learner import episode_seed


class _Settings(NamedTuple):
    discount: float = 0.95  # on bonuses
    sweeps: int = 40  # of value iteration, in each round
    extra_starts: int = 8  # resets a round that only sample the initial distribution
    least_rate: float = 0.1  # of Q-learning


_SETTINGS = _Settings()


class Explorer:
    def __init__(self, box: BlackBox) -> None:
        self.env = TabularEnvironment(box)
        self._forget()

    def explore(self, steps: int, rng: np.random.Generator) -> Batch:
        """Take up to `steps` steps and add them to `tally`, also if the environment fails."""
        taken: list[tuple[int, list[float], int]] = []
        try:
            taken.extend(self._play(steps, rng))
        except Renumbered:
            self._forget()
            taken.clear()
        finally:
            rows, rewards, successors = ([step[part] for step in taken] for part in range(3))
            paid = np.reshape(rewards, (-1, len(self.env.action_counts)))
            batch = Batch(np.array(rows, int), paid, np.array(successors, int))
            self.tally.add(batch)
        return batch

    def estimated_game(self, discount: float, penalties: Floats | float = 0.0) -> FiniteGame:
        """The game that the counts suggest, with (rows, 1) `penalties` taken from its rewards."""
        tally, env, rows = self.tally, self.env, self.tally.played_rows().ravel()
        rewards = (tally.rewards()[rows] - penalties).reshape(tally.states, *env.action_counts, -1)
        return FiniteGame(
            np.moveaxis(rewards, -1, 1),
            tally.transitions()[rows],
            discount,
            tally.starts / tally.starts.sum(),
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
        self.tally = Tally(self.env.states, self.env.axes, len(self.env.action_counts))
        self._values = np.zeros(self.env.states)

    def _plan(self, rng: np.random.Generator) -> tuple[Floats, float]:
        """Each row's bonus with all that it leads to, (S, width), and the same for a reset."""
        tally, discount = self.tally, _SETTINGS.discount
        # The faint noise breaks ties, so that no action is always tried first.
        scores = (1 + 1e-9 * rng.random((tally.states, tally.width))) / (1 - discount)
        if not len(seen := np.flatnonzero(tally.seen)):
            return scores, 0.0
        rows = seen[:, None] * tally.width + np.arange(tally.width)
        tries = tally.tries[rows]
        bonus = np.where(tries > 0, 1 / (1 + tries) ** 2, scores[seen])
        bonus[tally.played_rows(seen) != rows] = -np.inf
        moves, weight = tally.moves[rows.ravel()].astype(float), discount / tries.clip(1)
        starts = tally.starts / tally.starts.sum()
        for _ in range(_SETTINGS.sweeps):
            restart = float(starts @ self._values)
            ahead = np.append(np.maximum(self._values, discount * restart), restart)
            planned = bonus + weight * (moves @ ahead).reshape(tries.shape)
            self._values[seen] = planned.max(axis=1)
        scores[seen] = planned
        return scores, restart

    def _play(self, steps: int, rng: np.random.Generator) -> Iterator[tuple[int, list[float], int]]:
        """Each step's row, rewards and successor."""
        env, tally, box = self.env, self.tally, self.env.box
        discount, least_rate, goal = _SETTINGS.discount, _SETTINGS.least_rate, box.steps + steps
        planned, restart = self._plan(rng)
        # Lists by state, made on the first visit: one step reads them far faster than arrays.
        scores: dict[int, list[float]] = {}
        tries: dict[int, list[int]] = {}

        def enter(reply: Reply) -> int:
            if (state := env.state(reply)) not in scores:
                own = state * env.width + np.arange(env.width)
                if not tally.seen[state]:
                    if (allowed := env.allowed(reply)) is None:
                        return state
                    tally.allowed[state], tally.seen[state] = allowed, True
                    planned[state, tally.played_rows(np.array([state]))[0] != own] = -math.inf
                scores[state], tries[state] = planned[state].tolist(), tally.tries[own].tolist()
            return state

        def start(seed: int | None = None) -> int:
            state = enter(box.reset(seed))
            tally.starts[state] += 1
            return state

        state = start(episode_seed(rng))
        for _ in range(_SETTINGS.extra_starts):
            state = start()
        while box.steps < goal and box.open:
            score, tried = scores[state], tries[state]
            action = score.index(max(score))
            reply = env.step(action)
            if reply.terminated:
                successor, value = env.states, restart
                if reply.states:
                    tally.final[env.state(reply)] = True
            else:
                successor = enter(reply)
                value = max(scores.get(successor, (restart,)))
            yield state * env.width + action, reply.rewards, successor
            count = tried[action] = tried[action] + 1
            future = score[action] - 1 / count**2
            future += max(1 / count, least_rate) * (discount * value - future)
            score[action] = future + 1 / (1 + count) ** 2
            if reply.terminated or reply.truncated or value < discount * restart:
                state = start()
                restart += least_rate * (max(scores[state]) - restart)
            else:
                state = successor
