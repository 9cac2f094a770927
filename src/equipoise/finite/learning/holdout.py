"""A sharper bound on one policy's gain, from steps that were taken after it was fixed.

A bound for every policy at once pays for each row that might mislead. For a fixed policy only one
sum matters, in which the rows' errors average out. Fix a player with the fitted values h and
Q-values Q. In the true game, take the state and the deviation of its largest gain, and let d and e
be the deviator's and the policy's discounted shares of the rows from there. They are unknown, but
fixed. With c = d - e, and Y = reward + discount h(next state) - Q(row) for a try of a row,

    (1 - discount) gain = sum c (Q - h + E Y),

since h telescopes. For Z >= -u > -1, exp(Z - g Z^2) <= 1 + Z with g = -(u + log(1 - u)) / u^2 (Fan,
Grama and Liu, "Exponential inequalities for martingales with applications"). Each row has a quota m
of tries that count, and for those put Z = -bet c Y / m. The product of exp(Z - E Z - g Z^2) is then
a supermartingale, whichever rows are tried. By Ville's inequality, but for a chance exp(-surprise),

    sum c (tries / m) E Y <= sum c (sum Y) / m + bet sum g c^2 (sum Y^2) / m^2 + surprise / bet.

That bounds the part tries / m of each E Y, and the plausible games bound the rest. They also give
limits d <= D and E0 <= e <= E1, so that c^2 <= (D - 2 E0) d + E1 e. What remains is linear in d and
e: a deviator's value less the policy's, for other rewards, which value iteration bounds.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.finite.learning.plausible import Outlook, PlausibleGames
from equipoise.finite.learning.tally import Batch
from equipoise.finite.solution import FiniteSolution
from equipoise.learning.learner import Task


class _Settings(NamedTuple):
    most_work: int = 50_000  # states times rows, up to which each state's share gets a search
    share_sweeps: int = 40  # play that mixes more slowly has large shares anyway
    share_accuracy: float = 100  # in the units of `Outlook.ceiling`, so about 0.01
    claimed: float = 0.75  # of the steps, by quotas; one that stays unfilled costs much
    safety: float = 1.25  # a bet stays valid if the outcomes turn out so many times as wide


_SETTINGS = _Settings()


@dataclass
class Holdout:
    """The steps since a fit, as far as the bound needs them.

    Attributes:
        quotas, tries: (rows,): the tries that may count, and that do. Only rows that decide the
            bound have any.
        q, sums, squares: (rows, N): the fitted Q-values, and the sums of Y and Y^2.
        bets: (N,).
    """

    quotas: Integers
    bets: Floats
    q: Floats
    tries: Integers
    sums: Floats
    squares: Floats

    @classmethod
    def planned(
        cls, games: PlausibleGames, fitted: FiniteSolution, task: Task, steps: int
    ) -> Holdout:
        """Share out so many steps, and choose the bets that suit the variances seen so far."""
        model, tally, rows, h = fitted.game, games.tally, games.rows, fitted.values
        q = model.reward_table + task.discount * model.transitions @ h
        variances = tally.variances(h, task.discount)
        views = [Outlook(games, fitted, player) for player in range(h.shape[1])]
        wanted = np.zeros(len(q), bool)
        for view, own in zip(views, q[rows].T, strict=True):
            wanted[rows[view.contenders(own, (own + _worth(view)[1]) / 2)]] = True
        # Play can be steered only so far, so a state that it often comes to gets more.
        even, weights = model.normalised(wanted + 1e-9), wanted / wanted.sum()
        arrivals = np.sqrt((weights @ model.transitions)[model.row_states] + 1 / wanted.sum())
        weights = arrivals * np.sqrt(np.where(wanted, even, 1))
        quotas = np.ceil(_SETTINGS.claimed * steps * weights / weights[wanted].sum()).astype(
            np.int64
        )
        bets = []
        for view, own, noise in zip(views, q[rows].T, variances[rows].T, strict=True):
            most, least, obeyed = _share_limits(view)
            sizes = (most - 2 * least + obeyed) * noise / quotas[rows]
            odds = np.sqrt(np.average(sizes, weights=obeyed) / (2 * _surprise(task, len(views))))
            widest = (most * _widths(view, own) / quotas[rows])[wanted[rows]].max()
            bets.append(1 / (np.hypot(odds, _SETTINGS.safety * widest) or 1))
        quotas[~wanted] = 0
        return cls(quotas, np.array(bets), q, np.zeros(len(q), np.int64), 0 * q, 0 * q)

    def counts(self) -> Floats:
        """(rows,): tries by which an explorer fills the quotas evenly."""
        filled = self.tries / self.quotas.clip(1)
        return np.where(self.quotas > 0, self.quotas.max() * (1 + filled), np.inf)

    def add(self, batch: Batch, values: Floats, discount: float) -> None:
        order = batch.rows.argsort(kind="stable")
        rows = batch.rows[order]
        earlier = self.tries[rows] + np.arange(len(rows)) - rows.searchsorted(rows)
        kept = order[earlier < self.quotas[rows]]
        counted = Batch(batch.rows[kept], batch.rewards[kept], batch.successors[kept])
        errors = counted.targets(values, discount) - self.q[counted.rows]
        np.add.at(self.tries, counted.rows, 1)
        np.add.at(self.sums, counted.rows, errors)
        np.add.at(self.squares, counted.rows, errors**2)

    def gain(self, view: Outlook, task: Task) -> float:
        """A bound on the player's gain from any state that play has reached."""
        games, player, rows = view.games, view.player, view.games.rows
        q, bet, tries = self.q[rows, player], self.bets[player], self.tries[rows]
        quotas, (most, least, obeyed) = self.quotas[rows].clip(1), _share_limits(view)
        if (u := (bet * most * _widths(view, q) * (tries > 0) / quotas).clip(1e-4)).max() >= 1:
            return np.inf
        cost = bet * self.squares[rows, player] / quotas**2 * -(u + np.log1p(-u)) / u**2
        mean = q + self.sums[rows, player] / quotas - view.values[rows // games.tally.width]
        lower, upper = (mean + (1 - tries / quotas) * (end - q) for end in _worth(view))
        gains, _ = view.gains(lower - cost * obeyed, upper + cost * (most - 2 * least), view.values)
        return float(gains.max() + _surprise(task, len(self.bets)) / (bet * (1 - task.discount)))


def _surprise(task: Task, players: int) -> float:
    """The players share the half of 1 - confidence that the plausible games leave."""
    return float(np.log(2 * players / (1 - task.confidence)))


def _worth(view: Outlook) -> tuple[Floats, Floats]:
    """(rows,) limits of the mean of reward + discount h(next state)."""
    games, highest = view.games, view.games.successors.highest
    return (
        games.lower[:, view.player] - games.discount * highest(-view.values),
        games.upper[:, view.player] + games.discount * highest(view.values),
    )


def _widths(view: Outlook, q: Floats) -> Floats:
    """(rows,): the most that |Y| can be."""
    games = view.games
    ahead = games.discount * np.append(view.values, 0.0)[games.possible]
    low, high = games.lowest[view.player] + ahead.min(), games.highest[view.player] + ahead.max()
    return np.maximum(high - q, q - low)


def _share_limits(view: Outlook) -> tuple[Floats, Floats, Floats]:
    """D, E0 and E1, each (rows,), which hold from any state. A state's share is a value too."""
    games, share = view.games, 1 - view.games.discount
    limits = np.array([1.0, 0.0, 1.0])[:, None].repeat(len(games.states), axis=1)
    zeros, unit = np.zeros(games.tally.states), _SETTINGS.share_accuracy * share
    affordable = len(games.states) * len(games.rows) <= _SETTINGS.most_work
    ceiling = partial(view.ceiling, unit=unit, sweeps=_SETTINGS.share_sweeps)
    for place, state in enumerate(games.states if affordable else ()):
        there = share * (games.rows // games.tally.width == state)
        for limit, sign, deviates in zip(limits, (1, -1, 1), (True, False, False), strict=True):
            found = ceiling(sign * there, zeros, zeros + (sign > 0), deviates=deviates)
            limit[place] = np.clip(sign * found[games.states].max(), 0, 1)
    most, least, obeyed = limits.repeat(games.tally.width, axis=1)
    # The copy of a masked action stands for that action's own row.
    policy = np.bincount(games.rows, view.policy)[games.rows]
    return most * view.reach, least * policy, obeyed * policy
