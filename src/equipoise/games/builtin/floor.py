"""What the games on a grid share: moves, and names for cells."""

from __future__ import annotations

from string import ascii_lowercase

Cell = tuple[int, int]  # row from the top, column from the left

MOVES = {"stay": (0, 0), "down": (1, 0), "up": (-1, 0), "right": (0, 1), "left": (0, -1)}


def moved(cell: Cell, move: str, rows: int, columns: int) -> Cell:
    """Where a move leads; a wall stops it."""
    row, column = cell[0] + MOVES[move][0], cell[1] + MOVES[move][1]
    return (row, column) if 0 <= row < rows and 0 <= column < columns else cell


def cell_name(cell: Cell) -> str:
    """A cell's name as in a spreadsheet: `a1` is at the top left."""
    rounds, letter = divmod(cell[1], 26)
    return f"{ascii_lowercase[letter] * (rounds + 1)}{cell[0] + 1}"
