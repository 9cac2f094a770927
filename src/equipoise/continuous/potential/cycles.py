"""The test of Monderer and Shapley, which needs no derivatives.

Two players in turn change entries that they own, and then change them back. A potential returns to
its value, so both players' weighted rewards have the same cross difference round that cycle. A
change of states that both own is a cycle too, and must be worth the same to both.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.potential.conditions import chained_weights
from equipoise.continuous.potential.ownership import Ownership, feasible, may_branch, telling_points
from equipoise.continuous.potential.witness import Witness, named
from equipoise.core.arrays import Floats, Integers, frozen
from equipoise.core.errors import InputError

ROUNDING = 1e-14  # of the rewards that a difference is made of
_BLOCK = 2048  # the fewest cycles, and the most that are held at once
_SAMPLING = 2e-2  # the relative error of an average that rests on a sample
_CHANCES = 1e-6  # that of a rare event's chance, whose ends are found by bisection

Values = Callable[[Floats, Floats], Floats]  # the rewards (B, N) at points z, given their noise


class Cycles:
    """Sampled cycles, all of whose corners are feasible.

    Attributes
    ----------
    players
        (C, 2): who makes the first change, and the second.
    changes
        (C, 2, Z): the entries that each changes. The second changes none if they share the first's.
    """

    def __init__(self, source: Ownership) -> None:
        self.source, game, rng = source, source.game, np.random.default_rng(0)
        pairs = rng.permuted(np.transpose(np.triu_indices(len(game.players), 1)), axis=1)
        count = max(_BLOCK, 3 * len(pairs))
        turns, places = np.divmod(np.arange(count), len(pairs))
        self.players = rng.permutation(pairs)[places]
        self.players = np.where(turns[:, None] % 2, self.players[:, ::-1], self.players)
        self.changes, focus = _changes(source, rng, self.players, turns)
        anywhere = rng.integers(source.owned.shape[1], size=(2, _BLOCK))
        focus = np.vstack([anywhere, focus[:, :_BLOCK], focus[:1, :_BLOCK]])
        self._starts, self._noises = telling_points(
            game, rng, focus, may_branch(game, game.stage_rewards)
        )
        self._ends = rng.integers(_BLOCK, size=count)
        self._shares = np.ones(count)
        self._usable = self._shortened()

    def corners(self, rows: Integers) -> Floats:
        """(4, R, Z): the start, after each change alone, and after both."""
        start, end = self._starts[rows % _BLOCK], self._starts[self._ends[rows]]
        shares, (first, second) = self._shares[rows, None], self.changes[rows].swapaxes(0, 1)
        end = np.where(shares == 1, end, start + shares * (end - start))
        changed = np.array([np.zeros_like(first), first, second, first | second])
        return np.where(changed, end, start)

    def noise(self, rows: Integers) -> Floats:
        return self._noises[rows % _BLOCK]

    @np.errstate(invalid="ignore", over="ignore")
    def differences(self, values: Values) -> Differences:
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
            floors[player] = np.quantile(felt, 0.05) if len(felt) else 0
        round_trip = np.where(shared, first - start, (both - second) - (first - start))
        sizes = np.abs(round_trip) + floors[self.players]
        return Differences(round_trip, sizes, ROUNDING * np.abs(rewards).sum(axis=0), floors)

    def witness(self, found: Differences, weights: Floats, excess: Floats) -> Witness:
        """The failed cycle with the fewest changes, and of those the clearest."""
        failed, states = np.flatnonzero(excess > 1), self.source.game.states.size
        weighted = (weights[self.players] * found.values)[failed]
        gaps = np.abs(weighted[:, 0] - weighted[:, 1])
        lengths = np.maximum(self.changes[failed].sum(axis=(1, 2)), 2)
        best = np.lexsort((-gaps, lengths))[0]
        row = failed[best]
        start, *_, end = (np.split(frozen(z[0]), [states]) for z in self.corners(failed[[best]]))
        changes = [np.flatnonzero(own) for own in self.changes[row] if own.any()]
        variables, condition = named(changes, states)
        return Witness(
            players=(int(self.players[row, 0]), int(self.players[row, 1])),
            variables=variables,
            point=(start[0], start[1]),
            opposite=(end[0], end[1]),
            derivatives=(float(found.values[row, 0]), float(found.values[row, 1])),
            size=float(gaps[best]),
            condition=condition,
        )

    def _shortened(self) -> np.ndarray:
        """Shorten the cycles until they are feasible, and return which are."""
        game, count = self.source.game, len(self.source.owned)
        usable, acts = np.zeros(len(self.players), bool), np.zeros(self.players.shape, bool)
        for share in 1, 0.3, 0.03, 1e-3:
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
    """The best `weights`, and a `witness` if even they fail.

    `values` are the rewards that decided, whose relative error is within `accuracy`.
    """

    weights: Floats
    witness: Witness | None
    values: Values
    accuracy: float
    differences: Differences


def verdict(cycles: Cycles, tolerance: float) -> Verdict:
    """A potential for each value of the noise is one on average, so that is tried first."""
    source = cycles.source
    found = _judged(cycles, source.at, drawn := cycles.differences(source.at), tolerance)
    if found.witness is None or not source.noisy:
        return found

    def averaged(size: int, seed: int) -> Values:
        kernel = rowwise(source.expected(size, seed), chunk=256)
        return lambda z, _: np.asarray(kernel(z))

    fine = cycles.differences(values := averaged(128, 0))
    errors = np.abs(fine.values - cycles.differences(averaged(64, 1)).values)
    # A cycle's own error may be small by luck, so the others' relative errors count too.
    sizes = fine.sizes + np.nan_to_num(drawn.sizes)
    accuracy = min(10 * float(np.nanquantile(errors / (sizes + 1e-300), 0.99)), _SAMPLING)
    game, accuracy = source.game, max(accuracy, _CHANCES * source.breaks_move)
    if not (
        game.structure.quadrature(128).resolves
        if source.breaks_move
        else game.distribution.readable
    ):
        accuracy = _SAMPLING
    fine = fine._replace(sizes=sizes, errors=fine.errors + 10 * errors)
    return _judged(cycles, values, fine, max(tolerance, accuracy))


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
    excess = found.excess(weights[players], tolerance)
    witness = cycles.witness(found, weights, excess) if (excess > 1).any() else None
    return Verdict(weights, witness, values, tolerance, found)


def _fitted_weights(players: Integers, found: Differences, tolerance: float) -> Floats:
    """From each pair's median ratio, over the cycles in which both differences are clear."""
    clear = (np.abs(found.values) > tolerance * found.sizes + found.errors).all(axis=1)
    clear &= np.sign(found.values).prod(axis=1) > 0
    ratios = np.zeros((len(found.floors),) * 2)
    if clear.any():
        first, second = np.take_along_axis(found.values, players.argsort(axis=1), 1)[clear].T
        pairs, groups = np.unique(np.sort(players[clear]), axis=0, return_inverse=True)
        ratios[tuple(pairs.T)] = ndimage.median(first / second, groups, np.arange(len(pairs)))
    return chained_weights(ratios)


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
    return [rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK)]
