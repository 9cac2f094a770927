"""A bound on a policy's gap in the true game, from counts alone.

Every transition probability and mean reward gets an interval, and all hold together with the
stated confidence however the tries were chosen. The gain is then at most a deviator's value
under the luckiest game within the intervals, less the policy's under the unluckiest.

No number of samples excludes an event that is rare enough, and it may pay anything. So the bound is
unconditional only where the range of rewards is known. Otherwise it is for games without what was
seen nowhere: rewards beyond a player's extremes, other states, or an end of play.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import special

from equipoise.core.arrays import Floats, Integers, frozen
from equipoise.core.certificate import Certificate
from equipoise.finite.learning.tally import Tally

RARE_TRIES = 30
_MAX_SWEEPS = 2000
_ACCURACY = 1e-4  # of the gap
_BISECTIONS = 30


class Rare(NamedTuple):
    state: int
    actions: tuple[int, ...]
    tries: int


@dataclass(frozen=True, kw_only=True, eq=False)
class ConfidenceBound(Certificate):
    """`gain` is an upper bound for the true game that holds with chance `confidence`.

    `gap` is that bound over what is at stake in the fitted game.

    Attributes
    ----------
    rarity
        The samples cannot exclude an event with this chance per step, or less.
    reward_range
        The known (low, high) of all rewards, under which the bound covers such events too. If
        None, it assumes that none of them pays more or less than was seen, or leads elsewhere.
    rare
        The joint actions tried fewer than 30 times in a state that was seen, rarest first.
    unseen
        The states that were never seen. Nothing is known there, so with any, `gap` is 1.
    gap_where_seen
        The bound for play that keeps to the states that were seen.
    """

    confidence: float
    gap_where_seen: float
    rarity: float = 1.0
    reward_range: tuple[float, float] | None = None
    rare: tuple[Rare, ...] = field(repr=False)
    unseen: tuple[int, ...] = field(repr=False)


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


def confidence_bound(
    tally: Tally,
    policy: Floats,
    values: Floats,
    scales: Floats,
    *,
    discount: float,
    informed: bool,
    confidence: float,
    tolerance: float,
    all_states_exist: bool,
    reward_range: tuple[float, float] | None,
) -> ConfidenceBound:
    """`policy` is (S, A1, ..., AN); `values` and `scales` (S, N) are its own on the fitted game.

    The deviator sees its recommendation if `informed`.
    """
    seen = np.flatnonzero(tally.seen)
    rows, players = tally.played_rows(seen).ravel(), values.shape[1]
    intervals = len(tally.tries) * (tally.states + 1 + 3 * players)
    surprise = float(np.log(intervals / (1 - confidence)))
    lowest, highest, defect = tally.low.min(axis=0), tally.high.max(axis=0), None
    if reward_range and not reward_range[0] <= lowest.min() <= highest.max() <= reward_range[1]:
        defect = (
            f"rewards from {lowest.min():g} to {highest.max():g} were seen, "
            f"but reward_range is {reward_range}"
        )
        reward_range = None
    if reward_range:
        lowest, highest = (np.full(players, end) for end in reward_range)
    successors = _Successors(tally, rows, surprise, anywhere=bool(reward_range))
    lower, upper = _reward_intervals(tally, rows, surprise, lowest, highest)
    widest, narrowest = lower.max(axis=0), upper.min(axis=0)
    if successors.has_ended and discount > 0:
        narrowest, widest = np.minimum(narrowest, 0), np.maximum(widest, 0)
    if (successors.has_ended or reward_range) and discount > 0:
        lowest, highest = np.minimum(lowest, 0), np.maximum(highest, 0)
    spans = highest - lowest
    # The fitted range of rewards may be mere noise, so only what is proved of it counts.
    scales = np.minimum(scales[seen], (widest - narrowest) / (1 - discount))

    gains, replies = np.zeros((len(seen), players)), []
    for player, guess in enumerate(values.T):
        arguments = successors, policy[seen], player, informed, discount, seen
        rewards = lower[:, player], upper[:, player]
        # A state that was never seen is as good for a deviator, and as bad for play, as can be.
        best = np.where(tally.seen, guess, highest[player] / (1 - discount))
        loss = -np.where(tally.seen, guess, lowest[player] / (1 - discount))
        least = (1 - discount) * scales[:, player].min()
        accuracy = _ACCURACY * (least if least > 0 else spans[player])
        gains[:, player], reply = _gains(*arguments, *rewards, best, loss, accuracy)
        replies.append(reply)
    gains = np.minimum(gains, spans / (1 - discount))
    gaps, known = np.ones(players), (scales > 0).all(axis=0) & tally.tries[rows].all()
    gaps[known] = (gains[:, known] / scales[:, known]).max(axis=0, initial=0).clip(0, 1)

    unseen = np.flatnonzero(~(tally.seen | tally.final) & all_states_exist)
    player = int(gaps.argmax())
    deviation = np.tile(np.arange(policy.shape[1 + player]), (tally.states, 1))
    deviation[seen] = replies[player]
    gap = 1.0 if len(unseen) else float(gaps.max())
    return ConfidenceBound(
        holds=gap <= tolerance and defect is None,
        gain=float(spans.max() / (1 - discount) if len(unseen) else gains.max()),
        gap=gap,
        tolerance=tolerance,
        player=player,
        state=int(unseen[0] if len(unseen) else seen[gains[:, player].argmax()]),
        deviation=frozen(deviation),
        kind="estimate",
        defect=defect,
        confidence=confidence,
        rarity=float(_unseen_chance(tally.tries[rows].min(), surprise)),
        reward_range=reward_range,
        gap_where_seen=float(gaps.max()),
        rare=_rare(tally, np.unique(rows)),
        unseen=tuple(unseen.tolist()),
    )


def _gains(
    successors: _Successors,
    policy: Floats,
    player: int,
    informed: bool,
    discount: float,
    seen: Integers,
    lower: Floats,
    upper: Floats,
    best_guess: Floats,
    loss_guess: Floats,
    accuracy: float,
) -> tuple[Floats, Integers]:
    """One player's bound from each seen state, and its reply there to each recommendation."""

    def by_action(table: Floats) -> Floats:
        table = np.moveaxis(table.reshape(policy.shape), 1 + player, 1)
        return table.reshape(*table.shape[:2], -1)

    told = by_action(policy) if informed else by_action(policy).sum(axis=1, keepdims=True)

    def payoffs(value: Floats) -> Floats:
        return told @ by_action(upper + discount * successors.highest(value)).swapaxes(1, 2)

    def loss(value: Floats) -> Floats:
        losses = discount * successors.highest(value) - lower
        return (policy.ravel() * losses).reshape(len(seen), -1).sum(axis=1)

    def ceiling(backup: Callable[[Floats], Floats], value: Floats) -> Floats:
        for _ in range(_MAX_SWEEPS):
            change = backup(value) - value[seen]
            if np.abs(change).max() <= accuracy:
                break
            value[seen] += change
        # However far the sweeps got, the true backup is a contraction that lies below this one.
        return value + max((backup(value) - value[seen]).max(), 0) / (1 - discount)

    best = ceiling(lambda value: payoffs(value).max(axis=2).sum(axis=1), best_guess)
    return (best + ceiling(loss, loss_guess))[seen].clip(0), payoffs(best).argmax(axis=2)


def _edge(share: Floats, radius: Floats, end: int) -> Floats:
    """The chance towards `end` whose Kullback-Leibler distance from `share` is `radius`."""
    inside, outside = share, np.full_like(share, end)
    for _ in range(_BISECTIONS):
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
    rows = rows[tally.tries[rows] < RARE_TRIES]
    rows = rows[tally.tries[rows].argsort(kind="stable")]
    places = np.transpose(np.unravel_index(rows, (tally.states, *tally.axes))).tolist()
    return tuple(
        Rare(state, tuple(actions), tries)
        for (state, *actions), tries in zip(places, tally.tries[rows].tolist(), strict=True)
    )
