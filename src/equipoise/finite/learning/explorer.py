"""Exploration that seeks out the rows tried least."""

from __future__ import annotations

import math

import numpy as np

from equipoise.core.arrays import Arrays, Floats
from equipoise.finite.learning.tally import Batch, Tally
from equipoise.finite.learning.view import FiniteView, Renumbered
from equipoise.learning.blackbox import BlackBox, Reply
from equipoise.learning.learner import episode_seed

_PATIENCE = 0.95  # the discount on bonuses
_SWEEPS = 40
_EXTRA_STARTS = 8  # resets a round that only sample the initial distribution
_LEAST_RATE = 0.1
_UNTRIED = 1 / (1 - _PATIENCE)


class Explorer:
    """Plays for the bonus 1 / (1 + tries)², by which a try lowers the estimates' total variance.

    Each round plans on the counts so far. Within it, every step corrects the score of its own
    row, so that play leaves a state once it has served. An episode is given up when a new one
    promises more.
    """

    def __init__(self, box: BlackBox) -> None:
        self.view = FiniteView(box)
        self._forget()

    def explore(self, steps: int, rng: np.random.Generator) -> Batch:
        """Take up to `steps` steps and add them to `tally`, also if the environment fails."""
        rows: list[int] = []
        rewards: list[list[float]] = []
        successors: list[int] = []
        try:
            self._play(steps, rng, rows, rewards, successors)
        except Renumbered:
            self._forget()
            rows, rewards, successors = [], [], []
        finally:
            paid = np.reshape(rewards, (-1, len(self.view.action_counts)))
            batch = Batch(np.array(rows, int), paid, np.array(successors, int))
            self.tally.add(batch)
        return batch

    def memory(self) -> Arrays:
        return self.tally.memory() | {"joint": np.array(self.view.joint), "worth": self._worth}

    def recall(self, memory: Arrays) -> None:
        self.view.number_states(bool(memory["joint"]))
        self._forget()
        self.tally.recall(memory)
        self._worth[:] = memory["worth"]

    def _forget(self) -> None:
        self.tally = Tally(self.view.states, self.view.axes, len(self.view.action_counts))
        self._worth = np.zeros(self.view.states)

    def _plan(self, rng: np.random.Generator) -> tuple[Floats, float]:
        """Each row's bonus with all that it leads to, (S, width), and the same for a reset."""
        tally = self.tally
        # The faint noise breaks ties, so that no action is always tried first.
        scores = _UNTRIED * (1 + 1e-9 * rng.random((tally.states, tally.width)))
        if not len(seen := np.flatnonzero(tally.seen)):
            return scores, 0.0
        rows = seen[:, None] * tally.width + np.arange(tally.width)
        tries = tally.tries[rows]
        bonus = np.where(tries > 0, 1 / (1 + tries) ** 2, scores[seen])
        bonus[tally.played_rows(seen) != rows] = -np.inf
        moves, weight = tally.moves[rows.ravel()].astype(float), _PATIENCE / tries.clip(1)
        starts = tally.starts / tally.starts.sum()
        for _ in range(_SWEEPS):
            restart = float(starts @ self._worth)
            following = np.append(np.maximum(self._worth, _PATIENCE * restart), restart)
            planned = bonus + weight * (moves @ following).reshape(tries.shape)
            self._worth[seen] = planned.max(axis=1)
        scores[seen] = planned
        return scores, restart

    def _play(
        self,
        steps: int,
        rng: np.random.Generator,
        rows: list[int],
        rewards: list[list[float]],
        successors: list[int],
    ) -> None:
        view, tally, box = self.view, self.tally, self.view.box
        planned, restart = self._plan(rng)
        # Lists by state, made on the first visit: one step reads them far faster than arrays.
        scores: dict[int, list[float]] = {}
        tries: dict[int, list[int]] = {}

        def enter(reply: Reply) -> int:
            if (state := view.state(reply)) not in scores:
                own = state * view.width + np.arange(view.width)
                if not tally.seen[state]:
                    tally.allowed[state], tally.seen[state] = view.allowed(reply), True
                    planned[state, tally.played_rows(np.array([state]))[0] != own] = -math.inf
                scores[state], tries[state] = planned[state].tolist(), tally.tries[own].tolist()
            return state

        def start(seed: int | None = None) -> int:
            state = enter(box.reset(seed))
            tally.starts[state] += 1
            return state

        state = start(episode_seed(rng))
        for _ in range(_EXTRA_STARTS):
            state = start()
        while len(rows) < steps and box.open:
            score, tried = scores[state], tries[state]
            action = score.index(max(score))
            reply = view.step(action)
            if reply.terminated:
                successor, worth = view.states, restart
                if reply.views:
                    tally.final[view.state(reply)] = True
            else:
                successor = enter(reply)
                worth = max(scores[successor])
            rows.append(state * view.width + action)
            rewards.append(reply.rewards)
            successors.append(successor)
            count = tried[action] = tried[action] + 1
            future = score[action] - 1 / count**2
            future += max(1 / count, _LEAST_RATE) * (_PATIENCE * worth - future)
            score[action] = future + 1 / (1 + count) ** 2
            if reply.terminated or reply.truncated or worth < _PATIENCE * restart:
                state = start()
                restart += _LEAST_RATE * (max(scores[state]) - restart)
            else:
                state = successor
