"""A player's best action in each state, by a global search that uses no derivatives.

A line is scanned across the action's box, across the range that is played, at all scales round the
present action, and at the points where the game's functions branch. Its best few peaks are then
narrowed down. Several actions start from many points, and take Powell's conjugate directions too.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.continuous.control.whole.stage import TRIES, Stage
from equipoise.core.arrays import Floats, Integers
from equipoise.core.progress import out_of_time


class _Settings(NamedTuple):
    scales: tuple[float, ...] = (-9, -6, -4, -3, -2, -1.3, -0.7, -0.3, 0, 0.3, 0.7, 1.2, 2, 3, 4, 6)
    peaks: int = 3  # of a line
    zooms: int = 14  # at most, each into an eighth of the last
    cycles: int = 12  # at most, through the directions of several actions
    block: int = 2**22  # numbers in the proposals of one batch


_SETTINGS = _Settings()


def action_units(stage: Stage, actions: Floats) -> Floats:
    """(A,): the size of the actions in play, or of their range where they are all but 0."""
    span, width = stage.game.feasible.span, stage.game.action_box.span
    roles = stage.space.symmetry.columns(stage.space.symmetry.kinds)
    alike = roles[:, None] == roles
    size = alike @ (np.abs(actions).mean(axis=0) + actions.std(axis=0)) / alike.sum(axis=1)
    return np.asarray(np.where(size > 1e-4 * span, np.minimum(size, width), span))


class Replies:
    """The search of one `player` against the others' `actions` (n, A).

    Gains below `resolution` are not pursued, and `density` multiplies the points of a scan. No
    action changes by much more than its `reach` (A,).
    """

    def __init__(
        self, stage: Stage, player: int, actions: Floats, resolution: float, density: int = 1
    ) -> None:
        self._stage, self._player, self._resolution = stage, player, resolution
        self._density, self._rng = density, np.random.default_rng(player)
        game, self._own = stage.game, np.flatnonzero(stage.controls[player]).tolist()
        self._units, box = action_units(stage, actions), game.action_box
        played = np.array([actions.min(axis=0) - self._units, actions.max(axis=0) + self._units])
        self._near = played.clip(box.low, box.high)
        usual = np.array([game.action_range.low, game.action_range.high])
        around = np.array([np.minimum(usual, played)[0], np.maximum(usual, played)[1]])
        limits = np.array([box.low, box.high])
        self._far = np.where(np.isfinite(limits), limits, around + np.outer([-3, 3], self._units))
        powers = np.interp(np.arange(TRIES * density) / density, range(TRIES), _SETTINGS.scales)
        if (np.isinf(box.width) & (self._units <= game.feasible.span))[self._own].any():
            powers += np.maximum(powers, 0)  # neither a box nor play shows the actions' size
        self._ladder = np.concatenate([-(10**powers), 10**powers])
        self.reach = self._ladder[-1] * self._units
        self._marks = {entry: self._branch_points(entry, actions) for entry in self._own}

    def best(self, actions: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        """The actions (n, A) with the player's best, their Q-values, and those of `actions`."""
        self._values, rows = values, np.arange(len(actions))
        held = self._stage.q_values(self._player, rows, actions[:, None], values)[:, 0]
        u, q = actions.copy(), held.copy()
        blocks = -(-actions.size * 8 * TRIES * self._density // _SETTINGS.block)
        for block in np.array_split(rows, blocks):
            u[block], q[block] = self._climb(block, u[block], q[block])
            if len(self._own) > 1:
                other, worth = self._climb(block, *self._scattered(block, actions[block]))
                better = worth > q[block] + self._resolution
                u[block[better]], q[block[better]] = other[better], worth[better]
            if out_of_time():
                break
        return u, q, held

    def _branch_points(self, entry: int, actions: Floats) -> Floats:
        """(n, M): both sides of each, or the present action."""
        game, x = self._stage.game, self._stage.space.states
        if self._stage.model.smooth or not game.structure.rough:
            return actions[:, :0]
        middle = np.tile(game.distribution.standard.at(0.5), (len(x), 1))
        given = np.hstack([x, actions, middle]), x.shape[1] + entry, *self._far[:, entry]
        found = game.structure.branches.along(*given).reshape(len(x), -1)
        found = found[:, np.isfinite(found).any(axis=0)]
        return np.where(np.isfinite(found), found, actions[:, entry, None])

    def _tried(self, rows: Integers, proposals: Floats) -> tuple[Floats, Floats]:
        u, found = self._stage.feasible(self._player, rows, proposals)
        q = self._stage.q_values(self._player, rows, u, self._values)
        return u, np.where(found, q, -np.inf)

    def _scattered(self, rows: Integers, actions: Floats) -> tuple[Floats, Floats]:
        """The best of random points, half of whose entries are on a limit, at 0 or at a branch."""
        count, rng = 4 * TRIES * self._density, self._rng
        u = np.repeat(actions[:, None], count, axis=1)
        for entry in self._own:
            ends = np.where(rng.random((count, 1)) < 0.5, self._near[:, entry], self._far[:, entry])
            exact = np.tile([*self._far[:, entry], 0], (len(rows), 1))
            exact = np.hstack([exact, self._marks[entry][rows]])
            exact = exact[:, rng.integers(exact.shape[1], size=count)]
            u[..., entry] = np.where(rng.random(count) < 0.5, exact, rng.uniform(*ends.T))
        u, q = self._tried(rows, u)
        best = np.arange(len(rows)), q.argmax(axis=1)
        return u[best], q[best]

    def _climb(self, rows: Integers, u: Floats, q: Floats) -> tuple[Floats, Floats]:
        own, axes, live = self._own, np.eye(u.shape[1]), np.arange(len(rows))
        patterns: list[Floats] = []

        def along(direction: Floats, entry: int | None = None) -> None:
            direction = np.broadcast_to(direction, u.shape)[live]
            u[live], q[live] = self._line(rows[live], u[live], q[live], direction, entry)

        for _ in range(_SETTINGS.cycles):
            start, before = u.copy(), q.copy()
            for entry in own:
                along(axes[entry], entry)
            if len(own) == 1:
                break
            # A ridge, as of min(u[0], u[1]), stops a search along the axes.
            first, second = axes[self._rng.choice(own, 2, replace=False)]
            slanted = self._rng.normal(size=len(own)) @ axes[own] * self._units
            size = self._units[own].mean()
            for direction in (size * (first + second), size * (first - second), slanted, *patterns):
                along(direction)
            patterns = [*patterns[1 - len(own) :], u - start]
            along(patterns[-1])
            live = live[q[live] > before[live] + self._resolution]
            if not len(live):
                break
        return u, q

    def _line(
        self, rows: Integers, u: Floats, q: Floats, direction: Floats, entry: int | None
    ) -> tuple[Floats, Floats]:
        """The best of u + t `direction`. Along the axis of an `entry`, t is the action itself."""
        base, every = u.copy(), np.arange(len(rows))
        if entry is None:
            t = np.tile(np.sort([*self._ladder, 0]), (len(rows), 1))
        else:
            base[:, entry], t = 0, self._scan(rows, u[:, entry], entry)

        def tried(chosen: Integers, t: Floats) -> Floats:
            proposals = base[chosen, None] + t[..., None] * direction[chosen, None]
            found, worth = self._tried(rows[chosen], proposals)
            best = np.arange(len(chosen)), worth.argmax(axis=1)
            # A state may come several times, and the last assignment stands.
            order = np.argsort(worth[best], kind="stable")
            order = order[worth[best][order] > q[chosen[order]] + self._resolution / 16]
            u[chosen[order]], q[chosen[order]] = found[best][order], worth[best][order]
            return worth

        chosen, ends, peaks = self._peaks(every, t, tried(every, t), _SETTINGS.peaks)
        for _ in range(_SETTINGS.zooms):
            if not len(chosen):
                break
            t = np.linspace(ends[:, 0], ends[:, 1], TRIES + 2, axis=1)
            worth = np.column_stack([peaks[:, 0], tried(chosen, t[:, 1:-1]), peaks[:, 1]])
            chosen, ends, peaks = self._peaks(chosen, t, worth, 1)
        return u, q

    def _scan(self, rows: Integers, present: Floats, entry: int) -> Floats:
        box, count = self._stage.game.action_box, TRIES * self._density
        grids = [np.linspace(a[entry], b[entry], count - 1) for a, b in (self._far, self._near)]
        common = np.tile([*grids[0], *grids[1], 0], (len(rows), 1))
        around = present[:, None] + self._units[entry] * np.append(self._ladder, 0)
        t = np.hstack([common, around, self._marks[entry][rows]])
        return np.sort(t.clip(box.low[entry], box.high[entry]), axis=1)

    @np.errstate(invalid="ignore")
    def _peaks(
        self, chosen: Integers, t: Floats, worth: Floats, most: int
    ) -> tuple[Integers, Floats, Floats]:
        """The rows of the highest local maxima that may hide more, and their brackets and worth."""
        places, last = np.arange(t.shape[1]), t.shape[1] - 1
        fresh = np.diff(t, prepend=-np.inf) > 0  # a limit is there many times
        left = np.maximum(np.maximum.accumulate(fresh * places, axis=1) - 1, 0)
        right = np.where(np.roll(fresh, -1, axis=1), np.minimum(places + 1, last), last)
        right = np.minimum.accumulate(right[:, ::-1], axis=1)[:, ::-1]
        before, after = (np.take_along_axis(worth, side, axis=1) for side in (left, right))
        peak = fresh & (worth >= np.maximum(before, after)) & np.isfinite(worth)
        peak &= worth - np.minimum(before, after) > self._resolution + 1e-14 * np.abs(worth)
        order = np.argsort(np.where(peak, -worth, np.inf), axis=1)[:, :most]
        row, rank = np.nonzero(np.take_along_axis(peak, order, axis=1))
        sides = row[:, None], np.column_stack([s[row, order[row, rank]] for s in (left, right)])
        return chosen[row], t[sides], worth[sides]
