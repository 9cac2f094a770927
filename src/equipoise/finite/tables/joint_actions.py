"""Find each state's actions in a game table, and check that every combination occurs once."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

import numpy as np

from equipoise.core.arrays import Integers
from equipoise.core.limits import MAX_ROWS
from equipoise.finite.tables.layout import Layout
from equipoise.tables import cells
from equipoise.tables.sheet import Faults, Sheet, quoted

Menus = list[tuple[tuple[str, ...], ...]]  # the actions' labels, by state and player


def joint_actions(
    sheet: Sheet, layout: Layout, states: Sequence[str], row_states: Integers, faults: Faults
) -> tuple[Menus, Integers]:
    """Each state's actions in order of first appearance, and the sheet's rows in C order."""
    within = np.zeros(len(row_states), np.int64)
    sizes = np.ones(len(states))
    by_player = []
    for place in layout.family["a"].values():
        labels, codes = cells.labelled(sheet.columns[place])
        _, first, inverse = np.unique(
            row_states * len(labels) + codes, return_index=True, return_inverse=True
        )
        order = np.lexsort((first, row_states[first]))
        counts = np.bincount(row_states[first])
        starts = counts.cumsum() - counts
        within = within * counts[row_states] + np.argsort(order)[inverse] - starts[row_states]
        sizes *= counts
        listed = iter([labels[code] for code in codes[first[order]].tolist()])
        by_player.append([tuple(islice(listed, count)) for count in counts.tolist()])
        if "" in labels:
            for row in faults.first_few(
                np.flatnonzero((codes == labels.index("")) & (counts[row_states] > 1))
            ):
                faults.add(
                    f"row {sheet.row_numbers[row]}: {sheet.header[place].strip()} is blank, though "
                    f"that player has other actions in state {quoted(states[row_states[row]])}"
                )
    menus = list(zip(*by_player, strict=True))
    if sizes.sum() > MAX_ROWS:
        faults.add(
            f"the actions make {sizes.sum():,.0f} pairs of a state and a joint action, but there "
            f"are {len(within):,} rows; the limit is {MAX_ROWS:,}"
        )
        faults.raise_any()
    offsets = np.concatenate([[0], sizes.astype(np.int64).cumsum()])
    places = offsets[row_states] + within
    order = np.argsort(places, kind="stable")

    def describe(place: int) -> str:
        state = int(np.searchsorted(offsets, place, "right")) - 1
        chosen = np.unravel_index(place - offsets[state], tuple(map(len, menus[state])))
        actions = ", ".join(own[i] for own, i in zip(menus[state], chosen, strict=True))
        return f"the joint action ({actions}) in state {quoted(states[state])}"

    for i in faults.first_few(np.flatnonzero(np.diff(places[order]) == 0)):
        earlier, later = sheet.row_numbers[order[i : i + 2]]
        faults.add(f"row {later}: {describe(places[order[i]])} is repeated from row {earlier}")
    absent = np.ones(offsets[-1], bool)
    absent[places] = False
    for gap in faults.first_few(np.flatnonzero(absent)):
        state = int(np.searchsorted(offsets, gap, "right")) - 1
        seen = " by ".join(quoted(", ".join(own)) for own in menus[state])
        faults.add(
            f"a row is missing for {describe(int(gap))}, which starts at row "
            f"{sheet.row_numbers[np.argmax(row_states == state)]} and has the actions {seen}"
        )
    return menus, order
