"""What has been seen of a finite game, as counts, and the game that they suggest."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from equipoise.core.arrays import Arrays, Floats, Integers
from equipoise.core.errors import InputError
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.unrolled import Clocked

MAX_ROWS = 2_000_000
RARE_TRIES = 30  # a row with fewer is doubted, and named in the certificate
_RARE_ERRORS = 3.0  # standard errors of doubt, fading out at `RARE_TRIES`
_POOLING_LEVEL = 1e-3  # how often rewards that are truly alike fail the test of being so
_DENSE = "tries", "mean", "squares", "low", "high", "starts", "seen", "final", "allowed"


class Batch(NamedTuple):
    """Steps in the order played. A successor equal to the number of states is the end of play."""

    rows: Integers
    rewards: Floats
    successors: Integers
    costs: Floats | None = None  # (steps, observed costs)

    def targets(self, values: Floats, discount: float) -> Floats:
        """(steps, N): each reward, plus the discounted (S, N) value of where it led."""
        return self.rewards + discount * np.pad(values, ((0, 1), (0, 0)))[self.successors]


class Tally:
    """Counts with a row per (state, joint action) in C order.

    Attributes:
        tries, moves: (rows,), and sparse (rows, S + 1), whose last column counts endings.
        mean, squares, low, high: (rows, N): the rewards' mean, summed squared deviations, and
            extremes.
        starts, seen, final: (S,): how often play began in a state, and whether it went on from
            there or ended there.
        allowed: (S, sum of the axes' sizes): the action masks.
        cost_names, costs: The costs that play reports, and a tally that has them in place of the
            rewards.
    """

    def __init__(
        self, states: int, axes: tuple[int, ...], players: int, cost_names: tuple[str, ...] = ()
    ) -> None:
        self.states, self.axes, self.width = states, axes, math.prod(axes)
        rows = states * self.width
        self.tries = np.zeros(rows, np.int64)
        self.moves = sparse.csr_array((rows, states + 1), dtype=np.int64)
        self.mean, self.squares = np.zeros((rows, players)), np.zeros((rows, players))
        self.low, self.high = np.full((rows, players), np.inf), np.full((rows, players), -np.inf)
        self.starts = np.zeros(states, np.int64)
        self.seen, self.final = np.zeros(states, bool), np.zeros(states, bool)
        self.allowed = np.ones((states, sum(axes)), bool)
        self.cost_names = cost_names
        self.costs = Tally(states, axes, len(cost_names)) if cost_names else None

    def add(self, batch: Batch) -> None:
        rows, rewards, successors, costs = batch
        if self.costs and costs is not None:
            self.costs.add(Batch(rows, costs, successors))
        np.add.at(self.tries, rows, 1)
        before = rewards - self.mean[rows]
        np.add.at(self.mean, rows, before / self.tries[rows, None])
        np.add.at(self.squares, rows, before * (rewards - self.mean[rows]))
        np.minimum.at(self.low, rows, rewards)
        np.maximum.at(self.high, rows, rewards)
        counted = np.ones(len(rows), np.int64), (rows, successors)
        self.moves = self.moves + sparse.csr_array(counted, shape=self.moves.shape)

    def masks(self, states: Integers | slice = slice(None)) -> list[np.ndarray]:
        """For each axis, (states, size): which actions exist."""
        return np.split(self.allowed[states], np.cumsum(self.axes)[:-1], axis=1)

    def played_rows(self, states: Integers | None = None) -> Integers:
        """(states, width): each row itself, or for one with a masked action, a row that exists.

        A copy of an action changes no equilibrium, and keeps all states in one shape.
        """
        states = np.arange(self.states) if states is None else states
        rows = states[:, None]
        for mask in self.masks(states):
            action = np.where(mask, np.arange(mask.shape[1]), mask.argmax(axis=1)[:, None])
            rows = (rows[:, :, None] * mask.shape[1] + action[:, None]).reshape(len(states), -1)
        return rows

    def folded(self, policy: Floats) -> Floats:
        """The (rows,) policy in which each copy of an action hands its chance to the action."""
        return np.asarray(np.bincount(self.played_rows().ravel(), policy, len(policy)), float)

    def transitions(self, horizon: int | None = None) -> sparse.csr_array:
        """(rows, S): the observed frequencies. A row that was never tried stays in its state.

        With a horizon the states include the step, and that does move on.
        """
        shift = self.states // horizon if horizon else 0
        untried = np.flatnonzero(self.tries[: (self.states - shift) * self.width] == 0)
        stays = np.ones(len(untried)), (untried, untried // self.width + shift)
        counts = self.moves[:, :-1] + sparse.csr_array(stays, shape=(len(self.tries), self.states))
        counts.data /= np.repeat(self.tries.clip(1), np.diff(counts.indptr))
        return counts

    def rewards(self) -> Floats:
        """(rows, N): mean rewards, pooled where noise explains their differences.

        Otherwise the noise of a fair bet would be an incentive, and would rule out equilibria.
        A row that was never tried gets the lowest reward, where an end of play counts as 0.
        """
        tried, pairs = self.tries > 0, (self.tries * (self.tries - 1)).clip(1)[:, None]
        means = np.where(self.low == self.high, self.low, self.mean)
        variances = np.where(self.low < self.high, self.squares / pairs, 0)
        for player in np.flatnonzero(variances.any(axis=0)):
            columns = [table[:, player] for table in (means, variances, self.low, self.high)]
            pooled = _pooled(*(column[None] for column in columns))[0]
            if np.ptp(pooled[tried]):
                pooled = _pooled(*(column.reshape(self.states, -1) for column in columns)).ravel()
            means[:, player] = pooled
        ending = 0.0 if (self.moves.indices == self.states).any() else np.inf
        return np.where(tried[:, None], means, means[tried].min(axis=0, initial=ending))

    def variances(self, values: Floats, discount: float) -> Floats:
        """(rows, N): those of the reward and of the next state's discounted value, added."""
        tries, ahead = self.tries.clip(1)[:, None], discount * np.pad(values, ((0, 1), (0, 0)))
        moves = self.moves.tocoo()
        misses = ahead[moves.col] - (self.moves @ ahead / tries)[moves.row]
        squares = np.where(self.low < self.high, self.squares.clip(0), 0)
        varied = moves.data < self.tries[moves.row]
        np.add.at(squares, moves.row, (varied * moves.data)[:, None] * misses**2)
        return np.asarray(squares / tries)

    def doubts(self, values: Floats, discount: float, least: float = 0.0) -> Floats:
        """(rows, N): `least` standard errors of a row's worth, and more for a rare row.

        Play without noise has none.
        """
        tries = self.tries[:, None]
        squares = tries * self.variances(values, discount)
        pooled = squares.sum(axis=0) / max((tries - 1).clip(0).sum(), 1)
        variances = squares / (tries - 1).clip(1)
        spread = np.sqrt(np.maximum(variances, pooled))
        doubt = (tries > 0) * (tries.clip(1) ** -0.5 - RARE_TRIES**-0.5).clip(0)
        # An untried row must stay the worst.
        doubt[self.tries == 0] = doubt.max()
        rare = _RARE_ERRORS * np.where(tries, spread, spread.max(0)) * doubt
        return np.asarray(rare + least * np.sqrt(variances / tries.clip(1)))

    def game(
        self,
        discount: float,
        counts: tuple[int, ...],
        penalties: Floats | float,
        horizon: int | None = None,
        **labels: Any,
    ) -> FiniteGame:
        """The estimated game, with these `counts` of actions, less `penalties` by row."""
        rows = self.played_rows().ravel()
        rewards = (self.rewards() - penalties)[rows].reshape(self.states, *counts, -1)
        initial = self.starts / self.starts.sum()
        arrays = np.moveaxis(rewards, -1, 1), self.transitions(horizon)[rows], discount, initial
        return Clocked(horizon, *arrays, **labels) if horizon else FiniteGame(*arrays, **labels)

    def playable(self, policy: Floats) -> Floats:
        """A (rows,) policy of the estimated game, folded; uniform where nothing was tried."""
        acted = self.tries.reshape(self.states, -1).any(axis=1).repeat(self.width)
        return self.folded(np.where(acted, policy, 1 / self.width))

    def memory(self) -> Arrays:
        moves = self.moves.tocoo()
        entries = np.stack([*moves.coords, moves.data])
        costs = self.costs.memory() if self.costs else {}
        own = {"moves": entries} | {name: getattr(self, name) for name in _DENSE}
        return own | {f"cost_{name}": array for name, array in costs.items()}

    def recall(self, memory: Arrays) -> None:
        for name in _DENSE:
            getattr(self, name)[...] = memory[name]
        if self.costs:
            self.costs.recall({name: memory[f"cost_{name}"] for name in ("moves", *_DENSE)})
        rows, successors, counts = memory["moves"]
        self.moves = sparse.csr_array((counts, (rows, successors)), shape=self.moves.shape)


def check_rows(source: str, states: int, axes: tuple[int, ...]) -> None:
    if states * math.prod(axes) > MAX_ROWS:
        raise InputError(
            f"{source} has {states:,} states and {math.prod(axes):,} joint actions; "
            f"learn takes at most {MAX_ROWS:,} pairs of them"
        )


def _pooled(means: Floats, variances: Floats, low: Floats, high: Floats) -> Floats:
    """Give each group (a row) one mean, unless a chi-squared test or a member is against it."""
    noisy, steady = variances > 0, low == high
    weights = np.divide(1, variances, out=np.zeros_like(means), where=noisy)
    weighted = (weights * means).sum(axis=1) / np.where(noisy.any(axis=1), weights.sum(axis=1), 1)
    centre = means.min(axis=1, where=steady, initial=np.inf)
    centre = np.where(steady.any(axis=1), centre, weighted)[:, None]
    misses = weights * (means - centre) ** 2
    # A reward that is never below 0 and sometimes above has no mean of 0, however few its tries.
    against = np.where(noisy, (centre <= low) | (centre >= high), steady & (means != centre))
    against |= misses > special.chdtri(1, _POOLING_LEVEL / means.shape[1])
    alike = misses.sum(axis=1) <= special.chdtri(noisy.sum(axis=1), _POOLING_LEVEL)
    return np.where((alike & ~against.any(axis=1))[:, None], centre, means)
