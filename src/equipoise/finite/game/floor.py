"""The floor of a grid game: a `scene` of the kind "grid", as arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from equipoise.core.arguments import whole_number
from equipoise.core.arrays import Floats
from equipoise.core.errors import InputError

_MOST_CELLS = 1_000_000


class Floor(NamedTuple):
    """Cells are (row, column), from the top left. A scene may place a piece between them.

    Attributes:
        positions: (S, K, 2): the cell of each of K pieces in each state; NaN off the floor.
        hazards: (H, 2).
        walls: (W, 2).
        targets: (G, 2) for each piece that has some. They may lie outside, as goals do.
    """

    shape: tuple[int, int]
    positions: Floats
    hazards: Floats
    walls: Floats
    targets: tuple[Floats, ...]

    def shares(self, piece: int, weights: Floats) -> Floats:
        """(rows, columns): the sum of the states' `weights` (S,) in each cell of this piece."""
        return self.summed(self.positions[:, piece], weights)

    def summed(self, places: Floats, weights: Floats | None = None) -> Floats:
        """(rows, columns): the weight, or else the number, of the places (N, 2) in each cell."""
        edges = [np.arange(size + 1) - 0.5 for size in self.shape]
        return np.histogramdd(places, edges, weights=weights)[0]

    def require_cells(self) -> None:
        """Refuse a piece or a mark that is on no cell."""
        pieces = self.positions[~np.isnan(self.positions[..., 0])]
        for name, cells in ("positions", pieces), ("hazards", self.hazards), ("walls", self.walls):
            off = ((cells < 0) | (cells >= self.shape) | (cells % 1 > 0)).any(axis=1)
            if off.any():
                row, column = cells[off.argmax()]
                raise InputError(
                    f"the floor's {name} have ({row:g}, {column:g}), which is no cell of its "
                    f"{self.shape[0]} rows and {self.shape[1]} columns; both count from 0"
                )


def floor_of(scene: object, states: int) -> Floor | None:
    """None for any other scene."""
    if not isinstance(scene, Mapping) or scene.get("kind") != "grid":
        return None
    try:
        rows, columns = scene.get("shape", ())
    except (TypeError, ValueError):
        raise InputError("the floor's shape must be (rows, columns)") from None
    shape = whole_number("the floor's rows", rows), whole_number("the floor's columns", columns)
    if shape[0] * shape[1] > _MOST_CELLS:
        raise InputError(f"the floor may have {_MOST_CELLS:,} cells, not {rows:,} by {columns:,}")
    hazards, walls = (_cells(name, scene.get(name, ())) for name in ("hazards", "walls"))
    targets = tuple(_cells("targets", own) for own in scene.get("targets", ()))
    return Floor(shape, _positions(scene.get("positions"), states), hazards, walls, targets)


def _positions(given: Any, states: int) -> Floats:
    try:
        (count,) = {len(cells) for cells in given if cells is not None}
        listed = [cell for cells in given for cell in ([None] * count if cells is None else cells)]
    except (TypeError, ValueError):
        count, listed = 0, []
    if not count or len(given) != states:
        raise InputError(
            f"the floor's positions must give, for each of the {states:,} states, a list with the "
            f"same number of cells: a (row, column) or None for each player"
        )
    positions, there = np.full((len(listed), 2), np.nan), [cell is not None for cell in listed]
    positions[there] = _cells("positions", [cell for cell in listed if cell is not None])
    return positions.reshape(states, count, 2)


def _cells(name: str, given: Any) -> Floats:
    try:
        cells = np.array(list(given), float).reshape(len(given), 2)
        if np.isfinite(cells).all():
            return cells
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"the floor's {name} must be cells, each two numbers (row, column), not {given!r:.60}"
    )
