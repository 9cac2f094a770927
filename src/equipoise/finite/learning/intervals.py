"""What the counts of one (state, joint action) prove about its successors and its mean reward.

Each statement fails with a chance of at most exp(-surprise), at all numbers of tries together. So
it holds however the tries were chosen, and for values that were themselves fitted to the counts.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse, special

from equipoise.core.arrays import Floats, Integers
from equipoise.finite.learning.tally import Tally

_BISECTIONS = 30


class Successors:
    """A Kullback-Leibler ball around each row's frequencies.

    Let a row have led n times to k successors, n_j times to the j-th, whose true chance is p_j. A
    forecaster draws a number of classes K with the chance 1 / (K (K + 1)), their weights from a
    Dirichlet law with the parameters 1/2, and each class's successor from p. It gives what was seen
    a chance of at least Q prod p_j, where

        Q = k! / (k (k + 1)) * Gamma(k/2) / Gamma(n + k/2) * prod Gamma(n_j + 1/2) / Gamma(1/2).

    Its chance over the true one, prod p_j^n_j, is a martingale of mean 1. By Ville's inequality,
    sum (n_j - 1) log p_j >= log Q - surprise at all times. With q_j = (n_j - 1) / (n - k), that is
    KL(q, p) <= radius. The radius grows with the successors seen, not with the number of states.

    Args:
        moves: (rows, S + 1) counts.
        possible: (S + 1,): where a row may lead at all.
        horizon, steps: Where the states include the step: each row's step, from which it leads to
            the next.
    """

    def __init__(
        self,
        moves: sparse.csr_array,
        possible: np.ndarray,
        surprise: float,
        horizon: int | None = None,
        steps: Integers | int = 0,
    ) -> None:
        self._horizon, self._steps = horizon, steps
        self._possible, self._count = possible, moves.shape[0]
        counts = moves.tocoo()
        (self._rows, columns), seen = counts.coords, counts.data
        tries, kinds = self._sum(seen).clip(1), np.diff(moves.indptr).clip(1)
        log_q = special.gammaln(kinds) - np.log(kinds + 1)
        log_q += special.gammaln(kinds / 2) - special.gammaln(tries + kinds / 2)
        log_q += self._sum(special.gammaln(seen + 0.5) - special.gammaln(0.5))
        again = seen > 1
        self._rows, self._columns, repeats = self._rows[again], columns[again], seen[again] - 1
        total = (tries - kinds).clip(1)
        self._shares, self._known = repeats / total[self._rows], tries > kinds
        self._radius = (surprise - log_q) / total + self._sum(special.xlogy(*[self._shares] * 2))
        self._firsts = np.flatnonzero(np.diff(self._rows, prepend=-1))

    def highest(self, values: Floats, outside: float = -np.inf) -> Floats:
        """For each row, an upper bound on the expected value of its successor.

        `outside` is the most that a state beyond those of `values` may be worth.

        For any pivot above all values, Jensen's inequality gives
        log E_p (pivot - V) >= E_q log(pivot - V) - KL(q, p). The pivot here is nearly the best,
        and makes the bound about the mean plus sqrt(2 radius variance).
        """
        values = np.append(values, 0.0)
        open_ = np.where(self._possible, values, -np.inf)
        best = np.full(self._count, max(open_.max(), outside))
        if self._horizon:
            by_step = open_[:-1].reshape(self._horizon, -1).max(axis=1, initial=0.0)
            best = np.append(by_step[1:], 0.0)[self._steps]
        below = best[self._rows] - values[self._columns]
        mean = self._sum(self._shares * below)
        variance = self._sum(self._shares * (below - mean[self._rows]) ** 2)
        pivot = np.sqrt(variance / (2 * self._radius))  # over `best`
        pivot[self._known] -= np.minimum.reduceat(below, self._firsts)
        pivot = pivot.clip(1e-300)
        logs = self._sum(self._shares * np.log(pivot[self._rows] + below))
        return np.asarray(best + self._known * np.minimum(pivot - np.exp(logs - self._radius), 0))

    def _sum(self, entries: Floats) -> Floats:
        return np.asarray(np.bincount(self._rows, entries, self._count), float)


def unseen_chance(tries: Floats, surprise: float) -> Floats:
    """The chance that so many tries leave open for an outcome that none of them showed."""
    return np.where(tries > 1, np.minimum(surprise / np.maximum(tries - 1, 1), 1), 1)


def reward_intervals(
    tally: Tally, rows: Integers, surprise: float, lowest: Floats, highest: Floats
) -> tuple[Floats, Floats]:
    """(rows, N) ends for the means of rewards within these limits, from three statements each."""
    tries, mean = tally.tries[rows, None].astype(float), tally.mean[rows]
    later = (tries - 1).clip(1)
    # Maurer and Pontil's empirical Bernstein bound, for all numbers of tries at once.
    level = surprise + np.log(4 * (later + 1) * (later + 2))
    radius = np.sqrt(2 * level * tally.squares[rows].clip(0) / (later * (later + 1)))
    radius += 7 * level * (highest - lowest) / (3 * later)
    # A reward that never varied can differ only with the chance that such a run leaves open.
    chance = unseen_chance(tries, surprise)
    steady = tally.low[rows] == tally.high[rows]
    lower = np.where(steady, mean + chance * (lowest - mean), mean - radius)
    upper = np.where(steady, mean + chance * (highest - mean), mean + radius)
    # Near an extreme, as with a rare prize, Hoeffding's Kullback-Leibler bound is tighter.
    span = highest - lowest
    share = np.clip((mean - lowest) / np.where(span > 0, span, 1), 0, 1)
    least, most = (lowest + span * _edge(share, level / tries.clip(1), end) for end in (0, 1))
    tried = tries > 0
    return (
        np.where(tried, np.maximum(lower, least), lowest),
        np.where(tried, np.minimum(upper, most), highest),
    )


def _edge(share: Floats, radius: Floats, end: int) -> Floats:
    """The chance towards `end` whose Kullback-Leibler distance from `share` is `radius`."""
    inside, outside = share, np.full_like(share, end)
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        near = special.rel_entr(share, middle) + special.rel_entr(1 - share, 1 - middle) <= radius
        inside, outside = np.where(near, middle, inside), np.where(near, outside, middle)
    return outside
