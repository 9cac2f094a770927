"""Scenes, which tell pictures how to draw a game of your own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from numbers import Number
from typing import Any

import numpy as np

from equipoise.finite.game.floor import floor_of


def floor(
    shape: tuple[int, int],
    positions: Callable[[Any], Any] | Sequence[Any] | None = None,
    *,
    hazards: Iterable[Any] = (),
    walls: Iterable[Any] = (),
    targets: Iterable[Iterable[Any]] = (),
) -> Any:
    """Say where the players of a finite game stand on a grid, so that pictures show its floor.

    A plot then draws each player's share of time in each cell, and an animation its moves. A cell
    is (row, column), counted from 0 at the top left. The floor is saved with the game in `.eqp`
    and `.json` files, and changes no solution. A cell that does not fit gets an `InputError` no
    later than when the game is built.

    Args:
        shape: The numbers of rows and of columns.
        positions: `positions(state)` gives one cell per player, or None for one that is off the
            floor. By default the state itself is those cells. For a `FiniteGame` made of arrays,
            give a list with the cells of each state.
        hazards: Cells to mark as unsafe.
        walls: Cells to mark as blocked.
        targets: For each player, a list of cells to mark as its goals.

    Returns:
        The `scene=` of `from_rule`, or of `FiniteGame` where `positions` is a list.

    Examples:
        One robot walks along a corridor.

        >>> def step(column, moves):
        ...     return [column], min(column + moves[0], 2)
        >>> corridor = eq.games.floor((1, 3), lambda column: [(0, column)], hazards=[(0, 1)])
        >>> game = eq.games.from_rule(step, 0, [[0, 1]], discount=0.9, scene=corridor)
        >>> game.scene["positions"]
        [[[0, 0]], [[0, 1]], [[0, 2]]]
    """
    marks = {"shape": shape, "hazards": hazards, "walls": walls, "targets": targets}
    fixed = {"kind": "grid"} | {name: _plain(own) for name, own in marks.items()}

    def scene(states: Iterable[Any]) -> dict[str, Any]:
        cells = _plain(map(positions, states) if callable(positions) else states)
        if drawn := floor_of(whole := fixed | {"positions": cells}, len(cells)):
            drawn.require_cells()  # a fault must not wait for the end of a long solve
        return whole

    return scene if positions is None or callable(positions) else scene(positions)


def _plain(given: Any) -> Any:
    """Nested lists of Python's own numbers, as JSON needs them."""
    if isinstance(given, np.ndarray | np.generic):
        return given.tolist()
    if isinstance(given, Number | str) or not isinstance(given, Iterable):
        return given
    return list(map(_plain, given))
