"""Labels such as `war` and `War`: one label typed in two ways, or two labels?"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from equipoise.finite.tables.layout import EXACT_LABELS, Layout
from equipoise.finite.tables.to_state import labels_in
from equipoise.tables import cells
from equipoise.tables.sheet import Faults, Sheet, quoted

_Joint = tuple[str, ...]


def with_one_spelling(sheet: Sheet, layout: Layout, faults: Faults) -> Sheet:
    """Unite the spellings whose rows together make one whole state, and leave the others apart."""
    places = [layout.single["state"], *layout.family["a"].values()]
    twins = (cells.have_twins(map(cells.label_of, set(sheet.columns[i]))) for i in places)
    if EXACT_LABELS in layout.single or not any(twins):
        return sheet
    label, fold = cache(lambda cell: cells.composed(cells.label_of(cell))), cache(cells.folded)
    states, *actions = columns = [list(sheet.columns[place]) for place in places]
    written = list(zip(*(map(label, column) for column in actions), strict=True))
    folded = [tuple(map(fold, joint)) for joint in written]
    counts = [Counter(column) for column in columns]
    successors = cache(lambda: _successors(sheet, layout, set(map(label, states))))

    def whole(joints: list[_Joint], rows: Iterable[int]) -> bool:
        return _is_product([joints[row] for row in rows])

    def unite(column: int, rows: Sequence[int]) -> None:
        commonest = max((columns[column][row] for row in rows), key=counts[column].__getitem__)
        for row in rows:
            columns[column][row] = commonest

    for rows in _grouped(range(len(states)), [fold(label(cell)) for cell in states]).values():
        apart = _grouped(rows, {row: label(states[row]) for row in rows})
        if len(apart) == 1 or not (whole(written, rows) or whole(folded, rows)):
            continue
        if len(apart.keys() & successors()) > 1 and all(whole(written, r) for r in apart.values()):
            (first, own), (second, other), *_ = apart.items()
            faults.add(
                f"row {sheet.row_numbers[other[0]]}: {quoted(second)} may be the state "
                f"{quoted(first)} of row {sheet.row_numbers[own[0]]}, or another; spell them "
                f"alike, or add a column named {EXACT_LABELS} to keep them apart"
            )
        else:
            unite(0, rows)
    for rows in _grouped(range(len(states)), list(map(label, states))).values():
        if not whole(written, rows) and whole(folded, rows):
            for player in range(len(actions)):
                for alike in _grouped(rows, {row: folded[row][player] for row in rows}).values():
                    unite(player + 1, alike)
    return sheet.with_columns(dict(zip(places, columns, strict=True)))


def _grouped(rows: Iterable[int], keys: Sequence[str] | dict[int, str]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for row in rows:
        groups[keys[row]].append(row)
    return groups


def _is_product(joints: list[_Joint]) -> bool:
    """Whether each combination of the players' actions occurs once."""
    sizes = (len(set(own)) for own in zip(*joints, strict=True))
    return len(set(joints)) == len(joints) == math.prod(sizes)


def _successors(sheet: Sheet, layout: Layout, states: set[str]) -> set[str]:
    texts = set(sheet.columns[layout.single["to_state"]]) if "to_state" in layout.single else ()
    named = (label for text in texts for label in labels_in(text, states))
    return {cells.composed(label.strip()) for label in (*named, *layout.family["phi"])}
