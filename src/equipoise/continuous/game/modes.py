"""Modes: the values that a state's whole entries take together, and which of them can occur."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from equipoise.continuous.compiled import Traced
from equipoise.continuous.game.form import SMOOTH
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats

if TYPE_CHECKING:
    from equipoise.continuous.game.game import ContinuousGame

_MOST_PROBES = 100_000  # with more, every mode is taken to occur
_PROBES = 6  # real states and actions for each mode


class Modes(NamedTuple):
    """Each entry of the state has so many `sizes` of values from `low`; a real one has none.

    The last whole entry counts most in a mode's number, so the modes of one step lie together.
    """

    low: Floats
    sizes: Floats

    @classmethod
    def of(cls, box: Box) -> Modes:
        return cls(np.where(box.integer, box.low, 0), np.where(box.integer, box.width + 1, 0))

    @property
    def total(self) -> float:
        """How many there are, which may be infinite."""
        return float(self.sizes[self.sizes > 0].prod())

    @property
    def real(self) -> np.ndarray:
        return np.flatnonzero(self.sizes == 0)

    def number(self, x: Traced) -> Traced:
        """The mode nearest to each NumPy or JAX state, as a float."""
        xp, sizes = x.__array_namespace__(), self.sizes
        sizes = (xp if not isinstance(sizes, np.ndarray) else np).maximum(sizes, 1)
        steps = xp.round(x - self.low)
        steps = xp.where(steps > 0, xp.minimum(steps, sizes - 1), 0)
        return (steps * (sizes.cumprod() / sizes)).sum(axis=-1)

    def states(self, real: Floats) -> Floats:
        """(modes * B, S): each mode in turn with all of the `real` entries (B, R)."""
        sizes = np.maximum(self.sizes, 1)
        whole = self.low + np.arange(self.total)[:, None] // (sizes.cumprod() / sizes) % sizes
        states = np.repeat(whole[:, None], len(real), axis=1)
        states[..., self.real] = real
        return states.reshape(-1, len(sizes))


def can_occur(game: ContinuousGame, x: Floats) -> np.ndarray:
    """Whether each state is no dead end, and some play from `initial` may reach its mode."""
    possible = (
        np.ones(len(x), bool) if game.bounds is None else (within_bounds(game, x) == x).all(axis=1)
    )
    return possible & _in_reach(game, x)


def within_bounds(game: ContinuousGame, x: Floats) -> Floats:
    """The nearest states that are no dead ends."""
    if game.bounds is None:
        return x
    return np.asarray(x.clip(*np.moveaxis(game.bounds[x[..., -1].astype(int)], -2, 0)))


def _in_reach(game: ContinuousGame, x: Floats) -> np.ndarray:
    if (reached := _reached(game)) is None:
        return np.ones(len(x), bool)
    return np.asarray(reached[Modes.of(game.playing).number(x).astype(int)])


def occurring(game: ContinuousGame, x: Floats) -> Floats:
    """The states, where each that cannot occur gives way to one that can."""
    if (kept := _in_reach(game, x)).all():
        return within_bounds(game, x)
    modes = Modes.of(game.region)
    others = modes.states(game.region.low[None, modes.real])
    others = others[_in_reach(game, others)]
    if not len(others):
        others = game.initial[None]
    chosen = others[np.random.default_rng(0).integers(len(others), size=len(x))]
    return within_bounds(game, np.where(game.states.integer & ~kept[:, None], chosen, x))


def _reached(game: ContinuousGame) -> np.ndarray | None:
    found: np.ndarray | None = game.derived(("modes", *game.initial), lambda: _search(game))
    return found


def _search(game: ContinuousGame) -> np.ndarray | None:
    """None unless a few probes surely show every move, as they do of smooth chances."""
    modes, whole, noise = Modes.of(game.playing), game.states.integer, game.distribution
    nodes = noise.mean[None] if noise.listed is None else noise.listed.nodes
    if (
        not whole[: len(game.state_names)].any()
        or modes.total * len(nodes) * _PROBES > _MOST_PROBES
    ):
        return None

    def moves(*point: Traced) -> Any:
        states, chances = game.outcomes(*point)
        return [states[:, k] for k in np.flatnonzero(whole)], chances

    form = game.structure.form
    if form(moves) > SMOOTH or (noise.listed is None and form(moves, of_noise=True)):
        return None
    rng, count = np.random.default_rng(0), int(modes.total)
    x = modes.states(game.region.at(rng.random((_PROBES, len(whole))))[:, modes.real])
    # Any action of the box counts here: one that is not feasible can only add a mode.
    u = game.action_range.at(rng.random((len(x), game.action_box.size)))
    x, u = (np.repeat(rows, len(nodes), axis=0) for rows in (x, u))
    states, chances = game.successors(x, u, np.tile(nodes, (len(x) // len(nodes), 1)))
    row, outcome = np.nonzero(chances != 0)
    ends = modes.number(x[row]).astype(int), modes.number(states[row, outcome]).astype(int)
    graph = sparse.csr_array((np.ones(len(row)), ends), shape=(count, count))
    start = int(modes.number(game.initial))
    return np.isin(np.arange(count), breadth_first_order(graph, start, return_predecessors=False))
