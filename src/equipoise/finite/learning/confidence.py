"""A bound on a policy's gap in the true game, from counts alone.

Every transition probability and mean reward gets an interval, and all hold together with the
stated confidence however the tries were chosen. The gain is then at most a deviator's value
under the luckiest game within the intervals, less the policy's under the unluckiest: extended value
iteration, as in Jaksch, Ortner and Auer, "Near-optimal regret bounds for reinforcement learning".

No number of samples excludes an event that is rare enough, and it may pay anything. So the bound is
unconditional only where the range of rewards is known. Otherwise it is for games without what was
seen nowhere: rewards beyond a player's extremes, other states, or an end of play.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from equipoise.core.arrays import Floats, Integers, frozen
from equipoise.finite.learning.tally import Tally
from equipoise.finite.solution import FiniteSolution
from equipoise.learning.learner import Task
from equipoise.learning.result import ConfidenceBound, Rare

DEFAULT_TOLERANCE = 0.05


class _Settings(NamedTuple):
    rare_tries: int = 30  # a row with fewer is named in the certificate
    max_sweeps: int = 2000
    accuracy: float = 1e-4  # of the gap
    bisections: int = 30  # for each end of an interval


_SETTINGS = _Settings()


class _Successors:
    """Intervals for the chances of each row's successors.

    If `anywhere`, a row may also end play or lead to a state that was never seen.
    """

    def __init__(self, tally: Tally, rows: Integers, surprise: float, anywhere: bool) -> None:
        counts, tries = tally.moves[rows].tocoo(), tally.tries[rows].clip(1)
        self._rows, self._columns = counts.coords
        self._count, self._tried = len(rows), tally.tries[rows] > 0
        self.has_ended = bool((self._columns == tally.states).any())
        self._possible = np.append(tally.seen, self.has_ended) | anywhere
        # The Krichevsky-Trofimov mixture pays log(2 sqrt(n)) to hold for all n at once.
        radius = (surprise + np.log(2 * np.sqrt(tries))) / tries
        self._share = counts.data / tries[self._rows]
        self._lower, self._upper = (_edge(self._share, radius[self._rows], end) for end in (0, 1))
        absent = self._possible.sum() - self._sum(np.ones(len(self._rows)))
        self._missing = np.minimum(1 - self._sum(self._lower), absent * -np.expm1(-radius))

    def highest(self, values: Floats) -> Floats:
        """For each row, an upper bound on the expected value of its successor."""
        values = np.append(values, 0.0)
        best = values[self._possible].max()
        mean = self._sum(self._share * values[self._columns])
        excess = values[self._columns] - mean[self._rows]
        bound = mean + self._sum(np.where(excess > 0, self._upper, self._lower) * excess)
        return np.where(self._tried, np.minimum(bound + self._missing * (best - mean), best), best)

    def _sum(self, entries: Floats) -> Floats:
        return np.asarray(np.bincount(self._rows, entries, self._count), float)


class _PlausibleGames:
    """The games within all intervals, on the states that were seen.

    Attributes
    ----------
    lower, upper
        (rows, N): the intervals of the mean rewards.
    lowest, highest, proved_span
        (N,): the range of what one step may pay, and how wide the mean rewards' is at least.
    """

    def __init__(self, tally: Tally, task: Task) -> None:
        self._tally, self._discount, self.seen = tally, task.discount, np.flatnonzero(tally.seen)
        self.rows, players = tally.played_rows(self.seen).ravel(), tally.mean.shape[1]
        intervals = len(tally.tries) * (tally.states + 1 + 3 * players)
        self.surprise = float(np.log(intervals / (1 - task.confidence)))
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
        self._successors = _Successors(tally, self.rows, self.surprise, bool(self.reward_range))
        self.lower, self.upper = _reward_intervals(tally, self.rows, self.surprise, lowest, highest)
        widest, narrowest = self.lower.max(axis=0), self.upper.min(axis=0)
        if self._successors.has_ended and task.discount > 0:
            narrowest, widest = np.minimum(narrowest, 0), np.maximum(widest, 0)
        if (self._successors.has_ended or self.reward_range) and task.discount > 0:
            lowest, highest = np.minimum(lowest, 0), np.maximum(highest, 0)
        self.lowest, self.highest, self.proved_span = lowest, highest, widest - narrowest

    def gains(
        self, policy: Floats, player: int, informed: bool, guess: Floats, unit: float
    ) -> tuple[Floats, Integers]:
        """One player's bound from each seen state, and its reply there to each recommendation.

        `guess` holds its values on the fitted game, and `unit` a reward that matters to it.
        """
        seen, discount, expected = self.seen, self._discount, self._successors.highest

        def by_action(table: Floats) -> Floats:
            table = np.moveaxis(table.reshape(policy.shape), 1 + player, 1)
            return table.reshape(*table.shape[:2], -1)

        told = by_action(policy) if informed else by_action(policy).sum(axis=1, keepdims=True)

        def payoffs(value: Floats) -> Floats:
            return told @ by_action(self.upper[:, player] + discount * expected(value)).mT

        def loss(value: Floats) -> Floats:
            losses = discount * expected(value) - self.lower[:, player]
            return (policy.ravel() * losses).reshape(len(seen), -1).sum(axis=1)

        def ceiling(backup: Callable[[Floats], Floats], start: Floats, most: float) -> Floats:
            # A state that was never seen is as good for a deviator, and as bad for play, as can be.
            value = np.where(self._tally.seen, start, most / (1 - discount))
            for _ in range(_SETTINGS.max_sweeps):
                change = backup(value) - value[seen]
                if np.abs(change).max() <= _SETTINGS.accuracy * unit:
                    break
                value[seen] += change
            # However far the sweeps got, the true backup is a contraction that lies below this one.
            return value + max((backup(value) - value[seen]).max(), 0) / (1 - discount)

        best = ceiling(lambda v: payoffs(v).max(axis=2).sum(axis=1), guess, self.highest[player])
        gains = best + ceiling(loss, -guess, -self.lowest[player])
        return gains[seen].clip(0), payoffs(best).argmax(axis=2)


def confidence_bound(
    tally: Tally, fitted: FiniteSolution, task: Task, all_states_exist: bool
) -> ConfidenceBound:
    """The bound for the policy of `fitted`, which is its solution on the estimated game."""
    games, policy = _PlausibleGames(tally, task), np.asarray(fitted.policy)
    seen, spans, share = games.seen, games.highest - games.lowest, 1 - task.discount
    # The fitted range of rewards may be mere noise, so only what is proved of it counts.
    scales = np.minimum(fitted.certificate.scales[seen], games.proved_span / share)
    units = np.where(scales.min(axis=0) > 0, share * scales.min(axis=0), spans)
    found = [
        games.gains(policy[seen], player, fitted.concept.informed, guess, units[player])
        for player, guess in enumerate(fitted.values.T)
    ]
    gains = np.minimum(np.transpose([own for own, _ in found]), spans / share)
    gaps, known = np.ones(len(spans)), (scales > 0).all(axis=0) & tally.tries[games.rows].all()
    gaps[known] = (gains[:, known] / scales[:, known]).max(axis=0, initial=0).clip(0, 1)

    unseen = np.flatnonzero(~(tally.seen | tally.final) & all_states_exist)
    player = int(gaps.argmax())
    deviation = np.tile(np.arange(policy.shape[1 + player]), (tally.states, 1))
    deviation[seen] = found[player][1]
    gap, tolerance = 1.0 if len(unseen) else float(gaps.max()), task.tolerance or DEFAULT_TOLERANCE
    defect = f"it breaks {', '.join(fitted.unmet)}" if fitted.unmet else games.defect
    return ConfidenceBound(
        holds=gap <= tolerance and defect is None,
        gain=float(spans.max() / share if len(unseen) else gains.max()),
        gap=gap,
        tolerance=tolerance,
        player=player,
        state=int(unseen[0] if len(unseen) else seen[gains[:, player].argmax()]),
        deviation=frozen(deviation),
        kind="estimate",
        defect=defect,
        confidence=task.confidence,
        rarity=float(_unseen_chance(tally.tries[games.rows].min(), games.surprise)),
        reward_range=games.reward_range,
        gap_where_seen=float(gaps.max()),
        rare=_rare(tally, np.unique(games.rows)),
        unseen=tuple(unseen.tolist()),
    )


def _edge(share: Floats, radius: Floats, end: int) -> Floats:
    """The chance towards `end` whose Kullback-Leibler distance from `share` is `radius`."""
    inside, outside = share, np.full_like(share, end)
    for _ in range(_SETTINGS.bisections):
        middle = (inside + outside) / 2
        near = special.rel_entr(share, middle) + special.rel_entr(1 - share, 1 - middle) <= radius
        inside, outside = np.where(near, middle, inside), np.where(near, outside, middle)
    return outside


def _unseen_chance(tries: Floats, surprise: float) -> Floats:
    """The chance that so many tries leave open for an outcome that none of them showed."""
    return np.where(tries > 1, np.minimum(surprise / np.maximum(tries - 1, 1), 1), 1)


def _reward_intervals(
    tally: Tally, rows: Integers, surprise: float, lowest: Floats, highest: Floats
) -> tuple[Floats, Floats]:
    tries, mean = tally.tries[rows, None].astype(float), tally.mean[rows]
    later = (tries - 1).clip(1)
    # Maurer and Pontil's empirical Bernstein bound, for all numbers of tries at once.
    level = surprise + np.log(4 * (later + 1) * (later + 2))
    radius = np.sqrt(2 * level * tally.squares[rows].clip(0) / (later * (later + 1)))
    radius += 7 * level * (highest - lowest) / (3 * later)
    # A reward that never varied can differ only with the chance that such a run leaves open.
    chance = _unseen_chance(tries, surprise)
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


def _rare(tally: Tally, rows: Integers) -> tuple[Rare, ...]:
    rows = rows[tally.tries[rows] < _SETTINGS.rare_tries]
    rows = rows[tally.tries[rows].argsort(kind="stable")]
    places = np.transpose(np.unravel_index(rows, (tally.states, *tally.axes))).tolist()
    return tuple(
        Rare(state, tuple(actions), tries)
        for (state, *actions), tries in zip(places, tally.tries[rows].tolist(), strict=True)
    )
