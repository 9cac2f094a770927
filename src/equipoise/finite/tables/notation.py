"""How a whole table writes its numbers: which mark is the decimal one, and percentages."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from equipoise.finite.tables.layout import in_percent
from equipoise.tables import cells
from equipoise.tables.sheet import Faults, Sheet, quoted

_THREE_PLACES = re.compile(r"[.,\uff0c\uff0e]\d{3}(?!\d)")
_EITHER_WAY = re.compile(r"[-+(]?[1-9]\d{0,2}([.,])\d{3}\s*[-)%]?")
_USUAL_DECIMAL_MARK = {",": ".", ";": ","}  # by a text file's separator


def without_thousands(sheet: Sheet, places: Sequence[int], faults: Faults) -> Sheet:
    """Settle cells such as `1,250` by the marks of the other numbers, or add a fault."""
    joined = ("".join(sheet.columns[place]) for place in places)
    if sheet.delimiter == "," and all(text.isascii() and "," not in text for text in joined):
        return sheet
    texts = {cell for i in places for cell in sheet.columns[i] if type(cell) is str}
    unsure = {
        cell: found[1]
        for cell in filter(_THREE_PLACES.search, texts)
        if (found := _EITHER_WAY.fullmatch(cells.typed(cell)))
    }
    if not unsure:
        return sheet
    shown, usual = _decimal_marks(texts - unsure.keys()), _USUAL_DECIMAL_MARK.get(sheet.delimiter)
    meant = {}
    for cell, mark in unsure.items():
        # A program that prints 1.125 would not print 1.250.
        printed = mark == "." and usual != "," and (usual == "." or not cell.strip().endswith("0"))
        if shown == {mark} or (not shown and printed and set(unsure.values()) == {mark}):
            meant[cell] = cell
        elif len(shown) == 1 and mark != usual:
            meant[cell] = cells.typed(cell).replace(mark, "")
    for row, cell in faults.first_few(
        (row, cell)
        for place in places
        for row, cell in zip(sheet.row_numbers, sheet.columns[place], strict=True)
        if type(cell) is str and cell in unsure and cell not in meant
    ):
        faults.add(
            f"row {row}: in {quoted(cell)} the mark may be a decimal one or may part thousands; "
            f"leave out a thousands separator, or write a fourth decimal place"
        )

    def settled(column: list[str]) -> list[str]:
        return [meant.get(cell, cell) if type(cell) is str else cell for cell in column]

    return sheet.with_columns({place: settled(sheet.columns[place]) for place in places})


def with_percent_signs(sheet: Sheet, places: Iterable[int]) -> Sheet:
    """Under headers that say `(%)`, give the bare numbers that sign.

    Where none is over 1 they stay, since a spreadsheet keeps a cell shown as 25% as 0.25.
    """
    columns = {i: sheet.columns[i] for i in places if in_percent(sheet.header[i])}
    bare = {cell for own in columns.values() for cell in own if cell.strip() and "%" not in cell}
    if not (cells.numbers(list(bare)) > 1).any():
        return sheet
    return sheet.with_columns(
        {i: [cell + "%" * (cell in bare) for cell in own] for i, own in columns.items()}
    )


def _decimal_marks(texts: Iterable[str]) -> set[str]:
    """What numbers such as `0.9`, `1.250,5` and `1,000,000` show the decimal mark to be."""
    shown = set()
    for text in texts:
        if marks := re.findall(r"[.,](?=\d)", cells.typed(text)):
            parts_thousands = marks.count(marks[-1]) > 1
            shown.add(".,".replace(marks[-1], "") if parts_thousands else marks[-1])
    return shown
