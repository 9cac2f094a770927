"""The test of Monderer and Shapley, which needs no derivatives.

Two players in turn change entries that they own, and then change them back. A potential returns to
its value, so both players' weighted rewards have the same cross difference round that cycle. A
change of states that both own is a cycle too, and must be worth the same to both.

Reference: Monderer and Shapley, "Potential games", Games and Economic Behavior 14 (1996).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import breadth_first_order

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.potential.ownership import (
    Ownership,
    feasible,
    may_branch,
    rounded,
    telling_points,
)
from equipoise.core.arrays import Floats, Integers
from equipoise.core.errors import InputError


class Settings(NamedTuple):
    rounding: float = 1e-14  # of the rewards that a difference is made of
    block: int = 2048  # the fewest cycles, and the most that are held at once
    sampling: float = 2e-2  # the relative error of an average that rests on a sample
    bisection: float = 1e-6  # that of a rare event's chance, whose ends are found by bisection
    small_change: float = 0.05  # the quantile of a player's own changes that is its floor
    shares: tuple[float, ...] = 1, 0.3, 0.03, 1e-3  # of its length, tried until a cycle is feasible


CYCLES = Settings()

Values = Callable[[Floats, Floats], Floats]  # the rewards (B, N) at points z, given their noise


class Cycles:
    """Sampled cycles, all of whose corners are feasible.

    Attributes:
        players: (C, 2): who makes the first change, and the second.
        changes: (C, 2, Z): the entries that each changes. The second changes none if they share the
            first's.
    """

    def __init__(self, source: Ownership) -> None:
        self.source, game, rng = source, source.game, np.random.default_rng(0)
        pairs = rng.permuted(np.transpose(np.triu_indices(len(game.players), 1)), axis=1)
        count = max(CYCLES.block, 3 * len(pairs))
        turns, places = np.divmod(np.arange(count), len(pairs))
        self.players = rng.permutation(pairs)[places]
        self.players = np.where(turns[:, None] % 2, self.players[:, ::-1], self.players)
        self.changes, focus = _changes(source, rng, self.players, turns)
        anywhere = rng.integers(source.owned.shape[1], size=(2, CYCLES.block))
        focus = np.vstack([anywhere, focus[:, : CYCLES.block], focus[:1, : CYCLES.block]])
        rough = may_branch(game, game.stage_rewards)
        self._starts, self._noises = telling_points(game, rng, focus, rough)
        self._ends = rng.integers(CYCLES.block, size=count)
        self._shares = np.ones(count)
        self._usable = self._shortened()

    def corners(self, rows: Integers) -> Floats:
        """(4, R, Z): the start, after each change alone, and after both."""
        start, end = self._starts[rows % CYCLES.block], self._starts[self._ends[rows]]
        shares, (first, second) = self._shares[rows, None], self.changes[rows].swapaxes(0, 1)
        end = np.where(shares == 1, end, start + shares * (end - start))
        game, states = self.source.game, self.source.game.states.size
        end[:, :states] = rounded(game, end[:, :states])
        changed = np.array([np.zeros_like(first), first, second, first | second])
        return np.where(changed, end, start)

    def noise(self, rows: Integers) -> Floats:
        return self._noises[rows % CYCLES.block]

    @np.errstate(invalid="ignore", over="ignore")
    def differences(self, values: Values, quantile: float = CYCLES.small_change) -> Differences:
        rewards = np.full((4, *self.players.shape), np.nan)
        for rows in _blocks(np.flatnonzero(self._usable)):
            every = values(np.concatenate(self.corners(rows)), np.tile(self.noise(rows), (4, 1)))
            own = self.players[rows][None]
            rewards[:, rows] = np.take_along_axis(every.reshape(4, len(rows), -1), own, axis=2)
        rewards[:, ~np.isfinite(rewards).all(axis=(0, 2))] = np.nan
        start, first, second, both = rewards
        shared = ~self.changes[:, 1].any(axis=1, keepdims=True)
        own_changes = np.abs([first[:, 0] - start[:, 0], second[:, 1] - start[:, 1]]).T
        floors = np.zeros(len(self.source.owned))
        for player in range(len(floors)):
            felt = own_changes[(self.players == player) & (own_changes > 0)]
            floors[player] = np.quantile(felt, quantile) if len(felt) else 0
        round_trip = np.where(shared, first - start, (both - second) - (first - start))
        sizes = np.abs(round_trip) + floors[self.players]
        return Differences(round_trip, sizes, CYCLES.rounding * np.abs(rewards).sum(axis=0), floors)

    def _shortened(self) -> np.ndarray:
        """Shorten the cycles until they are feasible, and return which are."""
        game, count = self.source.game, len(self.source.owned)
        usable, acts = np.zeros(len(self.players), bool), np.zeros(self.players.shape, bool)
        for share in CYCLES.shares:
            self._shares[~usable] = share
            for rows in _blocks(np.flatnonzero(~usable)):
                corners = self.corners(rows)
                kept = feasible(game, np.concatenate(corners[1:]))
                usable[rows] = kept.reshape(3, -1).all(axis=0)
                steps = np.abs(corners[1:3] - corners[0])[..., game.states.size :]
                acts[rows] = (steps > 1e-9 * game.feasible.span).any(axis=2).T
        # Where an equality lets a player take no action alone, infeasible cycles must decide.
        tried, allowed = (
            np.bincount(self.players[own], minlength=count)
            for own in (acts, acts & usable[:, None])
        )
        stuck = ~usable & (allowed < 0.05 * tried)[self.players].any(axis=1)
        self._shares[stuck] = 1
        return np.asarray(usable | stuck)


class Differences(NamedTuple):
    """(C, 2): each player's difference round each cycle; NaN where a reward is not finite.

    It counts as another's within `errors`, and the tolerance times `sizes`. `floors` (N,) holds a
    small change of each player's reward, which no penalty can inflate.
    """

    values: Floats
    sizes: Floats
    errors: Floats
    floors: Floats

    def excess(self, weights: Floats, tolerance: float) -> Floats:
        """(C,): the mismatch, over what is allowed, for the players' `weights` (C, 2)."""
        allowed = (weights * (tolerance * self.sizes + self.errors)).sum(axis=1)
        return np.asarray(np.abs((weights * self.values) @ [1, -1]) / (allowed + 1e-300))


class Verdict(NamedTuple):
    """The best `weights`, and the cycles that have `failed` even with them.

    `values` are the rewards that decided, whose relative error is within `accuracy`.
    """

    weights: Floats
    failed: Integers
    values: Values
    accuracy: float
    differences: Differences


def verdict(cycles: Cycles, tolerance: float) -> Verdict:
    """A potential for each value of the noise is one on average, so that is tried first."""
    source = cycles.source
    found = _judged(cycles, source.at, drawn := cycles.differences(source.at), tolerance)
    if not len(found.failed) or not source.noisy:
        return found

    def averaged(size: int, seed: int) -> Values:
        kernel = rowwise(source.expected(size, seed), chunk=256)
        return lambda z, _: np.asarray(kernel(z))

    fine = cycles.differences(values := averaged(128, 0))
    errors = np.abs(fine.values - cycles.differences(averaged(64, 1)).values)
    # A cycle's own error may be small by luck, so the others' relative errors count too.
    sizes = fine.sizes + np.nan_to_num(drawn.sizes)
    accuracy = min(10 * float(np.nanquantile(errors / (sizes + 1e-300), 0.99)), CYCLES.sampling)
    game, moving = source.game, source.breaks_move
    resolved = game.structure.quadrature(128).resolves if moving else game.distribution.readable
    accuracy = max(accuracy, CYCLES.bisection * moving) if resolved else CYCLES.sampling
    fine = fine._replace(sizes=sizes, errors=fine.errors + 10 * errors)
    return _judged(cycles, values, fine, max(tolerance, accuracy))


def approximate_weights(source: Ownership, tolerance: float) -> Floats:
    """Weights that give fitted rewards a potential, within this share of a typical change; or 1."""
    if len(source.owned) == 1:
        return np.ones(1)
    cycles = Cycles(source)
    found = _judged(cycles, source.at, cycles.differences(source.at, 0.5), tolerance)
    return np.ones(len(source.owned)) if len(found.failed) else found.weights


def _judged(cycles: Cycles, values: Values, found: Differences, tolerance: float) -> Verdict:
    players, weights = cycles.players, np.ones(len(found.floors))
    known = np.isfinite(found.values).all(axis=1)
    if len(untested := np.setdiff1d(players, players[known])):
        raise InputError(
            f"the game cannot be tested for a potential: the rewards are NaN or infinite after "
            f"every change that was tried for player {untested[0]}"
        )
    if (found.excess(weights[players], tolerance) > 1).any():
        weights = _fitted_weights(players, found, tolerance)
    failed = np.flatnonzero(found.excess(weights[players], tolerance) > 1)
    return Verdict(weights, failed, values, tolerance, found)


def _fitted_weights(players: Integers, found: Differences, tolerance: float) -> Floats:
    """From each pair's median ratio, over the cycles in which both differences are clear."""
    clear = (np.abs(found.values) > tolerance * found.sizes + found.errors).all(axis=1)
    clear &= np.sign(found.values).prod(axis=1) > 0
    ratios = np.zeros((len(found.floors),) * 2)
    if clear.any():
        first, second = np.take_along_axis(found.values, players.argsort(axis=1), 1)[clear].T
        pairs, groups = np.unique(np.sort(players[clear]), axis=0, return_inverse=True)
        ratios[tuple(pairs.T)] = ndimage.median(first / second, groups, np.arange(len(pairs)))
    return _chained(ratios)


def _chained(upper: Floats) -> Floats:
    """Weights from their ratios w[j] / w[i] for i < j, which are 0 where a pair does not interact.

    The first player of each group keeps 1.
    """
    ratios = upper + np.divide(1, upper, out=np.zeros_like(upper), where=upper > 0).T
    weights = np.zeros(len(upper))
    while not weights.all():
        order, parents = breadth_first_order(ratios > 0, int(np.argmin(weights > 0)))
        weights[order[0]] = 1
        for player in order[1:]:
            weights[player] = weights[parents[player]] * ratios[parents[player], player]
    return weights


def _changes(
    source: Ownership, rng: np.random.Generator, players: Integers, turns: Integers
) -> tuple[np.ndarray, Integers]:
    """The entries that each cycle changes, and (2, C): one of them for each player."""
    owned, states = source.owned[players], source.game.states.size
    is_action, kinds = np.arange(owned.shape[2]) >= states, turns // (1 + (turns > 5)) % 6
    common = owned[:, 0] & owned[:, 1]
    shared = common.any(axis=1) & (kinds % 3 == 2)
    changes, focus = np.zeros_like(owned), []
    for k in 0, 1:
        free = owned[:, k] & ~changes[:, 0]
        if k == 0:
            free[shared] = common[shared]
        # All actions, or half of all that it owns, or one entry; these last make clear witnesses.
        free[kinds == 0] &= is_action
        lots = rng.random(free.shape, np.float32) * free
        focus.append(lots.argmax(axis=1))
        changes[:, k] = lots > np.select([kinds == 0, kinds < 3], [0, 0.5], 1)[:, None]
        changes[np.arange(len(players)), k, focus[-1]] = True
    changes[shared, 1] = False
    return changes, np.array(focus)


def _blocks(rows: Integers) -> list[Integers]:
    return [rows[start : start + CYCLES.block] for start in range(0, len(rows), CYCLES.block)]
