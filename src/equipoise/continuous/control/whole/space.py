"""The list of a game's sorted states, and where each outcome of each leads."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from equipoise.continuous.control.whole.model import Model
from equipoise.continuous.game import probes
from equipoise.continuous.game.modes import Modes
from equipoise.continuous.game.outcomes import check_outcomes
from equipoise.continuous.game.spaces import Box
from equipoise.continuous.game.symmetry import Lookup, Symmetry
from equipoise.core.arrays import Floats, Integers
from equipoise.core.errors import InputError

MOST_STATES = 20_000_000  # before sorting, and with each step counted
MOST_LINKS = 50_000_000  # sorted states times outcomes times players
_WIDENINGS = 6  # of a region that play leaves
_BLOCK = 2**15  # states at a time
_PROBES = 3, 32  # actions in each state, where the game is smooth and where it is not

BARRED, BEYOND = -1, -2  # in place of a state: one that play must avoid, and one past the box


class Space:
    """The sorted states of a box from which play can go on within it.

    Each has one value for each player, except that like players with equal entries share theirs.
    All values lie in one vector.

    Attributes:
        states, numbers: (n, S), and their rising numbers among all states of the box.
        slots, heads: (n, P): the place of each value in the vector; and whether no earlier player
            shares it.
        usable: (n, A): a feasible action in each state.
        occurs: (n,): whether some probed play from `initial` leads there.
        targets: (n, K, P): the slots that follow each outcome, if the model is fixed.
    """

    usable: Floats

    def __init__(self, model: Model, symmetry: Symmetry, box: Box, numbers: Integers) -> None:
        self.model, self.game, self.symmetry = model, model.game, symmetry
        self.box, self.modes = box, Modes.of(box)
        self._list(numbers)
        self.overflow = self._explore()
        _, _, firsts = symmetry.sort(self.states, self.modes)
        self.heads = firsts == np.arange(firsts.shape[1])
        self.slots = np.take_along_axis(self.heads.cumsum().reshape(firsts.shape) - 1, firsts, 1)
        self._tied = symmetry.columns(firsts)
        self.usable = self.tied(self.usable)
        if model.fixed and self.overflow is None:
            self.targets = self.slots_of(model.at(self.states, self.usable)[1])

    def __len__(self) -> int:
        return len(self.numbers)

    def tied(self, actions: Floats) -> Floats:
        """The actions (n, A), with those of the first for all players who share a value."""
        return np.take_along_axis(actions, self._tied, axis=1)

    def rule(self, actions: Floats) -> Lookup:
        return Lookup(self.numbers.astype(float), actions, self.modes, self.symmetry)

    def rows_of(self, x: Floats) -> tuple[Integers, Integers]:
        """For states (..., S): the rows, or `BARRED` or `BEYOND`; and the players' places there."""
        x = x.round()
        numbers, _, firsts = self.symmetry.sort(x, self.modes)
        rows, outside = self._rows[numbers], ~self.box.contains(x)
        rows[outside] = np.where(self.game.playing.contains(x[outside]), BEYOND, BARRED)
        return rows, firsts

    def slots_of(self, x: Floats) -> Integers:
        """(..., P), with `BARRED` or `BEYOND` as in `rows_of`."""
        flat, parts = x.reshape(-1, x.shape[-1]), []
        for start in range(0, len(flat), _BLOCK):
            rows, firsts = self.rows_of(flat[start : start + _BLOCK])
            rows = rows[:, None]
            parts.append(
                np.where(rows < 0, rows, self.slots[rows.clip(0), firsts]).astype(np.int32)
            )
        return np.concatenate(parts).reshape(*x.shape[:-1], -1)

    def _list(self, numbers: Integers, others: int = BARRED) -> None:
        self.numbers, self.states = numbers, states_numbered(self.modes, numbers)
        self._rows = np.full(int(self.modes.total), others, np.int32)
        self._rows[numbers] = np.arange(len(numbers))

    def _probes(self) -> Iterator[tuple[Floats, np.ndarray]]:
        """Actions in each state, and which are feasible. The first are well inside."""
        game, x, rng = self.game, self.states, np.random.default_rng(0)
        usual, box = game.action_range, game.action_box
        most = MOST_LINKS // (2 * len(x) * self.model.outcomes)
        yield (inner := probes.inner_actions(game, x))
        for k in range(1, min(_PROBES[not self.model.smooth], max(most, 5))):
            shares = rng.random(inner[0].shape)
            u = usual.at(shares.round() if k % 4 == 3 else shares)
            if k % 8 == 4:  # far out, where the box allows
                u = (u * 10 ** rng.uniform(0, 3, u.shape)).clip(box.low, box.high)
            u, found = game.feasible(x, u)
            yield (u if k > 2 else (u + inner[0]) / 2), found

    def _explore(self) -> Floats | None:
        """Drop dead ends and find what occurs. Gives the states past the box that occur, if any."""
        game, x, count, rough = self.game, self.states, len(self), not self.model.smooth
        actions, allowed, leads, past, rows = [], [], [], [], None
        for u, found in self._probes():
            payoffs, states, chances = self.model.at(x, u)
            if rows is None or not self.model.fixed:
                rows = np.concatenate(
                    [self.rows_of(a)[0] for a in np.array_split(states, -(-count // 1024))]
                )
            found &= np.isfinite(payoffs).all(axis=1) & np.isfinite(chances).all(axis=1)
            found &= ~((chances > 0) & (rows == BARRED)).any(axis=1)
            used = (chances > 0) & found[:, None]
            actions.append(u)
            allowed.append(found)
            leads.append(np.where(used, rows, count))
            past.append(
                (np.nonzero(beyond := (used | rough) & (rows == BEYOND))[0], states[beyond])
            )
        lead, start = np.array(leads), int(self.rows_of(game.initial[None])[0][0])
        reached = reach(lead, start)
        if len(outside := np.vstack([states[reached[sources]] for sources, states in past])):
            self.usable = actions[0]
            return outside
        safe, alive = np.array(allowed), np.ones(count, bool)
        while True:  # the three more entries stand for no outcome, and for those past the box
            safe &= np.append(alive, [True, False, False])[lead].all(axis=2)
            if safe[:, alive].any(axis=0).all():
                break
            alive &= safe.any(axis=0)
        if not alive[start]:
            end = np.flatnonzero(reached & ~np.any(allowed, axis=0))[0]
            raise InputError(
                f"no feasible action was found at the state {game.shown(x[end])}, which play "
                f"cannot avoid: none keeps the constraints and limits with finite rewards"
            )
        self.occurs = reach(np.where(safe[..., None], lead, count), start)[alive]
        self.usable = np.array(actions)[safe.argmax(axis=0), np.arange(count)][alive]
        self._list(self.numbers[alive], BEYOND if any(len(own) for own, _ in past) else BARRED)
        x, u = self.states[self.occurs], self.usable[self.occurs]
        check_outcomes(game, x, u, game.distribution.draw(np.random.default_rng(0), len(x)))
        return None


def reach(leads: Integers, start: int) -> np.ndarray:
    """(n,): the rows that paths from `start` meet, where those of `leads` (M, n, K) are edges."""
    count = leads.shape[1]
    edges = np.nonzero((leads >= 0) & (leads < count))
    graph = sparse.csr_array((np.ones(len(edges[1])), (edges[1], leads[edges])), (count, count))
    reached = np.zeros(count, bool)
    reached[breadth_first_order(graph, start, return_predecessors=False)] = True
    return reached


def states_numbered(modes: Modes, numbers: Integers) -> Floats:
    sizes = modes.sizes.astype(int)
    return np.asarray(modes.low + numbers[:, None] // (sizes.cumprod() // sizes) % sizes)


def all_states(modes: Modes) -> Iterator[tuple[Integers, Floats]]:
    """Numbers and states, in blocks."""
    for start in range(0, int(modes.total), _BLOCK):
        numbers = np.arange(start, min(start + _BLOCK, int(modes.total)))
        yield numbers, states_numbered(modes, numbers)


def space_of(model: Model, symmetry: Symmetry) -> Space | None:
    """None if the states that can occur are too many, or have no end."""
    game = model.game
    key = "space", model, symmetry.trivial, *game.initial
    space: Space | None = game.derived(key, lambda: _widened(model, symmetry))
    return space


def _widened(model: Model, symmetry: Symmetry) -> Space | None:
    """All states within the limits if they fit. Else the region, grown until play stays in it."""
    game, limits = model.game, model.game.playing
    if (whole := _within(model, symmetry, limits)) is not None:
        return whole
    held = np.array([game.region.low, game.region.high, game.initial])
    for _ in range(_WIDENINGS):
        ends = np.array([held.min(axis=0), held.max(axis=0)])
        for kind in np.unique(symmetry.kinds):
            own = symmetry.entries[symmetry.kinds == kind]
            own = own[:, own[0] >= 0]
            ends[0, own], ends[1, own] = ends[0, own].min(axis=0), ends[1, own].max(axis=0)
        box = limits.between(*ends.clip(limits.low, limits.high))
        space = _within(model, symmetry, box)
        if space is None or space.overflow is None:
            return space
        past = np.sign(space.overflow - space.overflow.clip(box.low, box.high))
        held = np.vstack([ends, space.overflow + past * box.span])
    return None


def _within(model: Model, symmetry: Symmetry, box: Box) -> Space | None:
    modes, parts = Modes.of(box), []
    if modes.total > MOST_STATES:
        return None
    for numbers, states in all_states(modes):
        parts.append(numbers[symmetry.sort(states, modes)[0] == numbers])
        if sum(map(len, parts)) * model.outcomes * len(symmetry.kinds) > MOST_LINKS:
            return None
    return Space(model, symmetry, box, np.concatenate(parts))
