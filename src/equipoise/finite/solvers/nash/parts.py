"""Split a game that moves one way, as a race or a search does, into parts to solve from the last.

Once play has left a part it never returns, so the later values are constants in it. A state's
switch of equilibrium then unsettles its own part alone, and time grows only with the states.
"""

from __future__ import annotations

from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
from scipy import sparse

from equipoise.core.arrays import Floats, Integers
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.tables import blocks
from equipoise.finite.solvers.layout import Layout, lay_out
from equipoise.finite.solvers.nash.stage import paying
from equipoise.finite.solvers.nash.symmetry import Symmetry

_LEAST_STATES = 12  # of a part; setting up a smaller one costs more than solving it


class Part(NamedTuple):
    """A game of some states. Its values are the whole game's less `levels`, (N, 1)."""

    game: FiniteGame
    layout: Layout
    symmetry: Symmetry | None
    slots: Integers
    levels: Floats


def parts_of(game: FiniteGame, symmetry: Symmetry | None) -> list[Integers]:
    """Each part's states, after all that it leads to. No parts unless that halves the game."""
    from scipy.sparse.csgraph import connected_components

    moves, count = game.transitions.tocoo(), len(game.states)
    edges = np.array([game.row_states[moves.row], moves.col])
    if symmetry is not None:  # mirror images stay together
        pairs = np.array([np.arange(count), symmetry.seats[0] % count])
        edges = np.hstack([edges, pairs, pairs[::-1]])
    graph = sparse.csr_array((np.ones(edges.shape[1]), tuple(edges)), (count, count))
    labels = connected_components(graph, connection="strong")[1]
    sizes = np.bincount(labels)
    if max(sizes.max(), 2 * _LEAST_STATES) > count / 2:
        return []
    order = TopologicalSorter[int](dict.fromkeys(range(len(sizes)), ()))
    for origin, target in np.unique(labels[np.array(graph.nonzero())], axis=1).T.tolist():
        if origin != target:
            order.add(origin, target)
    ordered, places = np.array(list(order.static_order())), np.empty(len(sizes), int)
    places[ordered] = sizes[ordered].cumsum() // _LEAST_STATES
    states = np.argsort(places[labels], kind="stable")
    return np.split(states, np.flatnonzero(np.diff(places[labels][states])) + 1)


def part_of(
    game: FiniteGame, layout: Layout, symmetry: Symmetry | None, states: Integers, values: Floats
) -> Part:
    """`values` (N, S) are known for the later states, and 0 for the others."""
    rows, slots = (
        np.concatenate([np.arange(ends[state], ends[state + 1]) for state in states])
        for ends in (layout.offsets, layout.slots)
    )
    moves = game.transitions[rows]
    within, later = moves[:, states], layout.discounts * (moves @ values.T)
    staying = within.sum(axis=1)[:, None]
    # Searches start from values of 0, so these are counted from the mean of those that follow.
    levels = later.sum(axis=0) / max(float((1 - staying).sum()), 1)
    rewards = layout.rewards[rows] + later - (1 - layout.discounts * staying) * levels
    own = FiniteGame(blocks(rewards, layout.counts[states]), within, layout.discounts)
    if symmetry is not None:
        players, likes = np.divmod(symmetry.seats[:, states], len(game.states))
        seats = players * len(states) + np.searchsorted(states, likes)
        symmetry = symmetry._replace(slots=slots.searchsorted(symmetry.slots[slots]), seats=seats)
    return Part(own, paying(lay_out(own), rewards), symmetry, slots, levels[:, None])
