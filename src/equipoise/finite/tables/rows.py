"""Which rows of a table hold data, and whether their cells stand where the header says."""

from __future__ import annotations

import numpy as np

from equipoise.core.errors import InputError
from equipoise.finite.tables.layout import EXACT_LABELS, Layout
from equipoise.tables import cells
from equipoise.tables.cells import TOTAL
from equipoise.tables.sheet import Faults, Sheet, quoted


def data_rows(sheet: Sheet, layout: Layout, amount: str = "probability") -> Sheet:
    """The sheet without its empty rows, its `#` comments, a row of units and repeated headers."""
    used, state = layout.used, layout.single["state"]
    # A label may start with # too, but its row has payoffs or a probability.
    amounts = list(layout.family["u"].values()) or [layout.single[amount]]
    keep = np.ones(len(sheet.row_numbers), bool)
    for row, (first, label) in enumerate(zip(sheet.columns[0], sheet.columns[state], strict=True)):
        if first.startswith("#") or label == sheet.header[state] or not label.strip():
            own = [sheet.columns[place][row].strip() for place in used]
            keep[row] = not (
                not any(own)
                or (
                    first.startswith("#")
                    and not any(sheet.columns[i][row].strip() for i in amounts)
                )
                or own == [sheet.header[place].strip() for place in used]
            )
    if len(keep) > 1:
        units = [sheet.columns[place][0].strip() for place in amounts]
        keep[0] &= bool(sheet.columns[state][0].strip()) or any(map(str.isdigit, "".join(units)))
    if not keep.any():
        raise InputError("there are no rows under the header")
    return sheet if keep.all() else sheet.where(keep)


def check_spill(sheet: Sheet, faults: Faults) -> None:
    """Cells beyond the header mean that a row's other cells are out of place."""
    if sheet.widths is None:
        return
    # Blank ones too, unless most rows have them.
    spilt = sheet.widths > max(len(sheet.header) - 1, np.median(sheet.widths))
    if "".join(sheet.columns[-1]).strip():
        spilt |= [bool(cell.strip()) for cell in sheet.columns[-1]]
    for row in faults.first_few(np.flatnonzero(spilt)):
        faults.add(
            f"row {sheet.row_numbers[row]} has {sheet.widths[row]} cells, but the header has "
            f"{len(sheet.header) - 1}; put quotation marks around a cell that holds the separator"
        )


def without_totals(sheet: Sheet, layout: Layout, amounts: list[int]) -> Sheet:
    """The sheet without a last row that is called a total and does sum the amounts above it."""
    names = (sheet.columns[place][-1] for place in (0, layout.single["state"]))
    acts = any(sheet.columns[place][-1].strip() for place in layout.family["a"].values())
    if acts or len(sheet.row_numbers) < 4 or not any(map(TOTAL.fullmatch, names)):
        return sheet
    table = np.column_stack([cells.numbers(sheet.columns[place]) for place in amounts])
    # The sum may or may not take in the discounts, each of which is at most 1.
    sums = table[-1].any() and (np.abs(table[-1] - table[:-1].sum(axis=0)) < 1 + 1e-9).all()
    if sums or all(sheet.columns[place][-1].upper().startswith("=SUM(") for place in amounts):
        return sheet.where(np.arange(len(table)) < len(table) - 1)
    return sheet


def check_calculated(sheet: Sheet, layout: Layout) -> None:
    if not sheet.uncalculated:
        return
    faults, used = Faults(), set(layout.used)
    rows = {number: row for row, number in enumerate(sheet.row_numbers.tolist())}
    for number, place in faults.first_few(
        (number, place) for number, place in sheet.uncalculated if number in rows and place in used
    ):
        faults.add(
            f"row {number}: {sheet.header[place].strip()} is "
            f"{quoted(sheet.columns[place][rows[number]])}, a formula that was never calculated; "
            f"recalculate and save the workbook in a spreadsheet program, or write values"
        )
    faults.raise_any()


def check_widths(sheet: Sheet, layout: Layout, faults: Faults) -> None:
    """A missing cell is no blank one: the others may have slipped, or the file may be cut."""
    if sheet.widths is None:
        return
    optional = [*map(layout.single.get, ("initial", "horizon", EXACT_LABELS))]
    optional += layout.family["terminal"].values()
    needed = max(place for place in layout.used if place not in optional)
    states = sheet.columns[layout.single["state"]]
    short = np.flatnonzero(sheet.widths <= needed).tolist()
    wrong = [row for row in short if states[row].strip().lower() != cells.DISCOUNT_ROW]
    if needed == layout.single.get("to_state") and wrong != [len(states) - 1] and wrong:
        # Some programs drop every blank last cell. Then none is left, and no label has slipped.
        blanks = sum(not cell.strip() for cell in sheet.columns[needed])
        labels = set(map(str.strip, states))
        if blanks == len(short):
            wrong = [
                row
                for row in wrong
                if sheet.widths[row] < needed or sheet.columns[needed - 1][row].strip() in labels
            ]
    for row in faults.first_few(wrong):
        cause = "the file is cut short" if row == len(states) - 1 else "a cell is missing"
        faults.add(
            f"row {sheet.row_numbers[row]} has {sheet.widths[row]} cells, but the header has "
            f"{len(sheet.header) - 1}: {cause}, or a blank last cell lacks its separator"
        )
