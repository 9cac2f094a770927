"""A game table's horizon and terminal rewards."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.finite.game.checks import MAX_REWARD
from equipoise.finite.tables.layout import Layout, matches
from equipoise.tables import cells
from equipoise.tables.sheet import Faults, Sheet, quoted


def terminal_columns(layout: Layout, faults: Faults) -> list[int]:
    """By player; none where no such column names a player, as `terminal_state` does not."""
    named = max(matches(layout.family["terminal"], layout.players), default=-1) >= 0
    return layout.by_player("terminal", faults) if named else []


def horizon_in(sheet: Sheet, layout: Layout, faults: Faults) -> int | None:
    """The number in the column `horizon`, which may stand in any rows."""
    column = sheet.columns[layout.single["horizon"]] if "horizon" in layout.single else []
    if not (rows := [row for row, cell in enumerate(column) if cell.strip()]):
        return None
    steps = cells.numbers([column[row] for row in rows])
    sound = (steps == steps[0]) & (steps >= 1) & (steps == steps.round()) & np.isfinite(steps)
    for row in faults.first_few(np.array(rows)[~sound]):
        faults.add(
            f"row {sheet.row_numbers[row]}: horizon is {quoted(column[row])}; the column takes "
            f"one whole number of steps, at least 1"
        )
    return int(steps[0]) if sound[0] else None


def terminal_in(
    sheet: Sheet, places: list[int], states: Sequence[str], row_states: Integers, faults: Faults
) -> Floats | None:
    """(S, N). A state's reward may stand in any of its rows, and is 0 where all are blank."""
    table, filled = np.zeros((len(states), len(places))), False
    for player, place in enumerate(places):
        column = sheet.columns[place]
        rows = np.flatnonzero([bool(cell.strip()) for cell in column])
        given, filled = cells.numbers([column[row] for row in rows]), filled or len(rows) > 0
        table[row_states[rows[::-1]], player] = given[::-1]
        sound = (given == table[row_states[rows], player]) & (np.abs(given) <= MAX_REWARD)
        for row in faults.first_few(rows[~sound]):
            faults.add(
                f"row {sheet.row_numbers[row]}: {sheet.header[place].strip()} is "
                f"{quoted(column[row])}; state {quoted(states[row_states[row]])} takes one finite "
                f"number there"
            )
    return table if filled else None
