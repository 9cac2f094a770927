"""The games that the counts leave open, and the most that a player can earn in any of them.

This is extended value iteration, as in Jaksch, Ortner and Auer, "Near-optimal regret bounds for
reinforcement learning".
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Floats, Integers
from equipoise.core.concepts import constraints_of
from equipoise.finite.learning.intervals import Successors, reward_intervals
from equipoise.finite.learning.tally import Tally
from equipoise.finite.solution import FiniteSolution
from equipoise.learning.learner import Task


class _Settings(NamedTuple):
    max_sweeps: int = 2000
    accuracy: float = 1e-4  # of the gap
    negligible_chance: float = 1e-4


_SETTINGS = _Settings()


class PlausibleGames:
    """A set that holds the true game, but for half of the chance 1 - confidence.

    Attributes:
        states, rows: The states that play has reached, and the tally's rows for their joint
            actions.
        possible: (S + 1,): where a step may lead; the last entry is the end of play.
        rate: One over the most discounted steps that play can have.
        lower, upper: (rows, N): the intervals of the mean rewards.
        lowest, highest, proved_span: (N,): the range of what one step may pay, and how wide the
            mean rewards' is at least.
    """

    def __init__(self, tally: Tally, task: Task, lists_all_states: bool = True) -> None:
        self.tally, self.discount = tally, task.discount
        self.rate = max(1 - task.discount, 1 / (task.horizon or np.inf))
        self.possible = np.append(tally.seen, bool(task.horizon))
        self.possible[tally.moves.indices] = True
        self.states, has_ended = np.flatnonzero(self.possible[:-1]), self.possible[-1]
        self.rows, players = tally.played_rows(self.states).ravel(), tally.mean.shape[1]
        statements = len(tally.tries) * (1 + 3 * players)
        self.surprise = float(np.log(2 * statements / (1 - task.confidence)))
        lowest, highest, known = tally.low.min(axis=0), tally.high.max(axis=0), task.reward_range
        self.reward_range, self.defect = known, None
        if known and not known[0] <= lowest.min() <= highest.max() <= known[1]:
            self.reward_range = None
            self.defect = (
                f"rewards from {lowest.min():g} to {highest.max():g} were seen, "
                f"but reward_range is {known}"
            )
        elif known:
            lowest, highest = (np.full(players, end) for end in known)
        # A constraint is there to keep out what is rare, so its bound assumes nothing of the moves.
        anywhere = bool(self.reward_range or constraints_of(task.concept))
        self.possible |= anywhere
        self._open = anywhere and not lists_all_states
        steps = self.rows * (task.horizon or 0) // len(tally.tries)
        self.successors = Successors(
            tally.moves[self.rows], self.possible, self.surprise, task.horizon, steps
        )
        self.lower, self.upper = reward_intervals(tally, self.rows, self.surprise, lowest, highest)
        widest, narrowest = self.lower.max(axis=0), self.upper.min(axis=0)
        if has_ended and task.discount > 0:
            narrowest, widest = np.minimum(narrowest, 0), np.maximum(widest, 0)
        if self.possible[-1] and task.discount > 0:
            lowest, highest = np.minimum(lowest, 0), np.maximum(highest, 0)
        self.lowest, self.highest, self.proved_span = lowest, highest, widest - narrowest

    def outside(self, elsewhere: Floats) -> float:
        """The worth of a state that a log does not list, given those of the unreached ones."""
        return float(elsewhere.max()) if self._open else -np.inf


class Outlook:
    """One player's view of a policy in the plausible games.

    Attributes:
        values: (S,): its values in the fitted game.
        scales: (states,): what it has at stake. The fitted range of rewards may be mere noise, so
            only what is proved of that counts.
        policy, reach: (rows,): each row's chance in its state, and the most that a deviation can
            give it.
    """

    def __init__(self, games: PlausibleGames, fitted: FiniteSolution, player: int) -> None:
        self.games, self.player, self.values = games, player, fitted.values[:, player]
        tally, share = games.tally, games.rate
        # Masks may have come to light since the fit.
        policy = tally.folded(fitted.policy_table).reshape(-1, *fitted.game.action_counts[0])
        self._shape, self.policy = policy[games.states].shape, policy[games.states].ravel()
        others = policy.sum(axis=1 + player, keepdims=True)
        self.reach = np.broadcast_to(others, policy.shape).ravel()[games.rows]
        self._told = self._by_action(self.policy)
        if not fitted.concept.informed:
            self._told = self._told.sum(axis=1, keepdims=True)
        scales = fitted.certificate.scales[games.states, player]
        self.scales = np.minimum(scales, games.proved_span[player] / share)
        self.span = float(games.highest[player] - games.lowest[player])
        self._unit = share * self.scales.min() if self.scales.min() > 0 else self.span

    def gains(self, lower: Floats, upper: Floats, offsets: Floats) -> tuple[Floats, Integers]:
        """A bound on the gain from each state, and the deviator's reply to each recommendation.

        Each row pays the deviator at most `upper`, and the obedient player at least `lower`. These
        rewards may be shaped so that all values are lower by `offsets`, (S,).
        """
        games, guess = self.games, self.values - offsets
        ends = np.array([games.lowest[self.player], games.highest[self.player]])
        worst, best = ends[:, None] / games.rate - offsets
        most = self.ceiling(upper, guess, best, self._unit, deviates=True)
        least = -self.ceiling(-lower, -guess, -worst, self._unit, deviates=False)
        payoffs = self._payoffs(upper + games.discount * games.successors.highest(most))
        return (most - least)[games.states].clip(0), payoffs.argmax(axis=2)

    def ceiling(
        self,
        rewards: Floats,
        guess: Floats,
        elsewhere: Floats,
        unit: float,
        *,
        deviates: bool,
        sweeps: int = _SETTINGS.max_sweeps,
    ) -> Floats:
        """(S,): values above the true ones, given those `elsewhere` than play has reached."""
        games, states = self.games, self.games.states
        value = elsewhere.copy()
        value[states] = guess[states]
        # Where play cannot end or leave, a change that all states share needs no more sweeps.
        closed, outside = not games.possible[-1], games.outside(elsewhere)
        for left in reversed(range(sweeps)):
            worth = rewards + games.discount * games.successors.highest(value, outside)
            if deviates:
                change = self._payoffs(worth).max(axis=2).sum(axis=1) - value[states]
            else:
                change = (self.policy * worth).reshape(len(states), -1).sum(axis=1) - value[states]
            rest = change if closed else np.append(change, 0)
            if np.ptp(rest) <= _SETTINGS.accuracy * unit or not left or progress.out_of_time():
                break
            value[states] += change
        # However far the sweeps got, the true backup is a contraction that lies below this one.
        return np.asarray(value + rest.max() / games.rate)

    def contenders(self, fitted: Floats, upper: Floats) -> np.ndarray:
        """(rows,): those of play, and of replies whose `upper` worth rivals the `fitted` best."""
        fitted_best = self._payoffs(fitted).max(axis=2, keepdims=True)
        tempting = self._payoffs(upper) >= fitted_best
        chances = np.empty(len(self.policy))
        chances[self._by_action(np.arange(len(chances)))] = tempting.mT @ self._told
        return np.asarray(chances + self.policy > _SETTINGS.negligible_chance)

    def _payoffs(self, worth: Floats) -> Floats:
        """(states, recommendations, replies)."""
        return self._told @ self._by_action(worth).mT

    def _by_action(self, table: np.ndarray) -> np.ndarray:
        table = np.moveaxis(table.reshape(self._shape), 1 + self.player, 1)
        return table.reshape(*table.shape[:2], -1)
