"""A grid game's floor: its marks, and each player's share of time in each cell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.patches import Patch, Rectangle

from equipoise.core.arrays import Floats
from equipoise.finite import evaluation
from equipoise.finite.game.floor import Floor
from equipoise.finite.solution import FiniteSolution
from equipoise.report.style import BAD, INK, MUTED, colour, dress
from equipoise.report.wording import player_name

BARE = "#f1f3f5"
_HAZARD: dict[str, Any] = {"fc": "none", "ec": BAD, "lw": 0, "hatch": "///", "alpha": 0.55}
_WALL: dict[str, Any] = {"fc": MUTED, "lw": 0}
_MOST_PIECES, _ABREAST, _MOST_LINES = 8, 4, 60
_INCHES_A_NUMBER = 0.28  # the least side of a cell that holds its share in writing


def draw_marks(axes: Any, floor: Floor) -> None:
    """The hazards, the walls and the lines between cells."""
    rows, columns = floor.shape
    _cover(axes, floor.hazards, _HAZARD)
    _cover(axes, floor.walls, _WALL)
    if max(floor.shape) <= _MOST_LINES:
        style = {"color": "white", "lw": min(1.5, 15 / max(floor.shape))}
        axes.hlines(np.arange(rows + 1) - 0.5, -0.5, columns - 0.5, **style)
        axes.vlines(np.arange(columns + 1) - 0.5, -0.5, rows - 0.5, **style)


def piece_names(floor: Floor, players: Sequence[str]) -> Sequence[str]:
    """Pieces are the players if they are as many. One player may also move several."""
    count = floor.positions.shape[1]
    return players if count == len(players) else [str(k + 1) for k in range(count)]


def band_height(floor: Floor, width: float) -> float:
    """In inches, for a band of this width."""
    return _layout(floor)[0] * (0.75 + floor.shape[0] * _cell_inches(floor, width)) + 0.35


def draw_visits(band: Any, floor: Floor, solution: FiniteSolution, width: float) -> None:
    """A panel for each piece. The solution is an unrolled one."""
    game = solution.game
    panels = band.subplots(*_layout(floor), squeeze=False).ravel()
    names = piece_names(floor, game.players)
    names = [player_name(own) if names is game.players else f"piece {own}" for own in names]
    for axes in panels[len(names) :]:
        axes.set_axis_off()
    for piece, (axes, name) in enumerate(zip(panels, names[:_MOST_PIECES], strict=False)):
        weights = solution.visitation
        if weights is None:  # the discounts differ, so each player counts time by its own
            discount = game.discounts[min(piece, len(game.players) - 1)]
            weights = evaluation.time_shares(game, solution.policy_table, discount)
        shares = floor.shares(piece, weights.reshape(-1, len(floor.positions)).sum(axis=0))
        _draw_shares(axes, floor, piece, shares, _cell_inches(floor, width))
        start = floor.shares(piece, game.given.initial)
        if start.max() > 0.5:
            row, column = np.unravel_index(start.argmax(), floor.shape)
            axes.plot(column - 0.33, row - 0.33, "o", ms=5, color=INK, mec="white", label="start")
        note = "share of time in each cell"
        if len(floor.hazards):
            unsafe = shares[floor.summed(floor.hazards) > 0].sum()
            note += f"; {max(unsafe, 0):.3g} on hazards"
        dress(axes, f"Where {name[:24]} is", note, grid="")
    keys = {"hazard": (floor.hazards, _HAZARD), "wall": (floor.walls, _WALL)}
    handles: list[Any] = [Patch(label=name, **own) for name, (at, own) in keys.items() if len(at)]
    handles += [Patch(label="target", fc="none", ec=INK, lw=1.5)] * any(map(len, floor.targets))
    handles += [line for axes in panels for line in axes.lines][:1]
    if handles:
        band.legend(handles=handles, loc="outside lower center", ncols=4, fontsize=8, frameon=False)


def _draw_shares(axes: Any, floor: Floor, piece: int, shares: Floats, inches: float) -> None:
    tones = LinearSegmentedColormap.from_list("visits", [BARE, colour(piece)])
    # A square root keeps rare visits in sight beside the cell where play settles.
    norm = PowerNorm(0.5, 0, max(shares.max(), 1e-12))
    axes.imshow(shares.clip(0), cmap=tones, norm=norm, interpolation="nearest")
    draw_marks(axes, floor)
    targets = floor.targets[piece] if piece < len(floor.targets) else np.zeros((0, 2))
    _cover(axes, targets, {"fc": "none", "ec": INK, "lw": 1.5, "zorder": 3, "clip_on": False})
    if inches >= _INCHES_A_NUMBER:
        paper = {"boxstyle": "round,pad=0.12", "fc": "white", "lw": 0, "alpha": 0.75}
        for row, column in np.argwhere(shares >= 5e-4):
            text = f"{shares[row, column]:.3f}".removeprefix("0")
            size = min(9, 22 * inches)
            axes.text(column, row, text, ha="center", va="center", size=size, bbox=paper)
    corners = np.vstack([[0, 0], np.subtract(floor.shape, 1), *floor.targets])
    (top, left), (bottom, right) = corners.min(axis=0) - 0.5, corners.max(axis=0) + 0.5
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.locator_params(integer=True, min_n_ticks=1)


def _cover(axes: Any, cells: Floats, look: dict[str, Any]) -> None:
    for row, column in cells.tolist():
        axes.add_artist(Rectangle((column - 0.5, row - 0.5), 1, 1, **look)).set_in_layout(False)


def _layout(floor: Floor) -> tuple[int, int]:
    count = min(floor.positions.shape[1], _MOST_PIECES)
    return -(-count // _ABREAST), min(count, _ABREAST)


def _cell_inches(floor: Floor, width: float) -> float:
    rows, columns = floor.shape
    return min(0.9, 3.6 / rows, (width / _layout(floor)[1] - 0.5) / columns)
