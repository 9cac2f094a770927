"""Tables in Excel workbooks."""

from __future__ import annotations

import io
import math
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from equipoise.core.errors import InputError, optional
from equipoise.core.storage import check_bytes, decoding
from equipoise.tables.cells import TOTAL, stored_text
from equipoise.tables.sheet import NO_HEADER, Columns, Sheet, from_records, quoted

_MAX_ROWS, _MAX_COLUMNS, _MAX_TEXT = 1_048_576, 16_384, 32_767  # Excel's own limits
_RECALCULATE = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")


def read(path: Path) -> Sheet:
    """The one worksheet that has a table's header."""
    openpyxl = optional("openpyxl", "tables")
    with decoding("an .xlsx workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about styles and extensions that it skips
        merges, recalculates = _survey(zipfile.ZipFile(file))

        @cache
        def book(*, results: bool) -> Any:
            return openpyxl.load_workbook(file, read_only=not merges, data_only=results)

        tables = {}
        for page in book(results=False).worksheets:
            uncalculated: list[tuple[int, int]] = []
            records = _records(page.title, book, recalculates, uncalculated)
            if sheet := from_records(records, ragged=False):
                _fill_merged(sheet, page.merged_cells.ranges if merges else ())
                tables[page.title] = replace(sheet, uncalculated=uncalculated)
    if len(tables) > 1:
        raise InputError(
            f"the worksheets {', '.join(map(repr, tables))} each hold a table; keep one per file"
        )
    if not tables:
        raise InputError(NO_HEADER)
    return tables.popitem()[1]


def write(pages: dict[str, Columns], file: IO[bytes]) -> None:
    for page in pages.values():
        _check_fit(page)
    book = optional("openpyxl", "tables").Workbook(write_only=True)
    for title, table in pages.items():
        page = book.create_sheet(title)
        page.freeze_panes = "A2"
        lists = [own if isinstance(own, list) else own.tolist() for own in table.values()]
        with closing(page):
            for row in (table, *zip(*lists, strict=True)):
                page.append([_cell(page, value) for value in row])
    # By way of memory, since openpyxl leaves its zip open where a write fails.
    book.save(buffer := io.BytesIO())
    file.write(buffer.getbuffer())


def _survey(bundle: zipfile.ZipFile) -> tuple[bool, bool]:
    """Whether any cells are merged, and whether the workbook asks to be calculated on loading.

    openpyxl's quick mode does not see the first, and it takes the second for true by default.
    """
    check_bytes(sum(member.file_size for member in bundle.infolist()))
    names = [name for name in bundle.namelist() if name.endswith(".xml")]
    return (
        any(b"mergeCell " in bundle.read(name) for name in names if "worksheets/" in name),
        any(_RECALCULATE.search(bundle.read(name)) for name in names if "workbook" in name),
    )


def _records(
    title: str, book: Any, recalculates: bool, uncalculated: list[tuple[int, int]]
) -> Iterator[list[str]]:
    """Each row's cells as text. A formula gives its result, or else is listed as uncalculated."""

    def rows(*, results: bool) -> Any:
        page = book(results=results)[title]
        if page.parent.read_only:
            page.reset_dimensions()  # some programs state a wrong size
        return page.iter_rows(values_only=not results)

    computed = None
    for number, row in enumerate(rows(results=False), start=1):
        values = list(row)
        if formulas := [i for i, value in enumerate(values) if _may_be_formula(value)]:
            computed = computed or enumerate(rows(results=True), start=1)
            stored = next(cells for place, cells in computed if place == number)
            for i in formulas:
                result = stored[i].value
                absent = result is None and stored[i].data_type != "str"
                # A program that cannot calculate stores 0, and asks for a calculation on loading.
                if result or not (recalculates or absent):
                    values[i] = result
                else:
                    values[i] = getattr(values[i], "text", values[i])  # as an array formula has it
                    uncalculated.append((number, i))
        yield [
            "" if value is None else stored_text(value) if type(value) is float else str(value)
            for value in values
        ]


def _fill_merged(sheet: Sheet, blocks: Iterable[Any]) -> None:
    """Give a merged block's value to all of its cells that stand under a column's name."""
    for block in blocks:
        rows = range(*np.searchsorted(sheet.row_numbers, [block.min_row, block.max_row + 1]))
        places = range(len(sheet.header) - 1)[block.min_col - 1 : block.max_col]
        if not (rows and places) or sheet.row_numbers[rows[0]] != block.min_row:
            continue
        value = sheet.columns[places[0]][rows[0]]
        is_remark = not rows[1:] and (value.startswith("#") or TOTAL.fullmatch(value))
        for place in () if is_remark else places:
            if sheet.header[place].strip():
                sheet.columns[place][rows.start : rows.stop] = [value] * len(rows)


def _may_be_formula(value: Any) -> bool:
    return value.startswith("=") if isinstance(value, str) else hasattr(value, "ref")


def _cell(page: Any, value: Any) -> Any:
    """The value, in a cell of a fixed type where openpyxl would otherwise change it."""
    if value == "" or value != value:
        return None
    if isinstance(value, str) and value.startswith(("=", "#")):
        text, kind = value, "s"
    elif isinstance(value, float) and math.isinf(value):
        text, kind = repr(value), "s"
    elif isinstance(value, float) and float(f"{value:.16g}") != value:
        text, kind = repr(value), "n"
    else:
        return value
    cell = optional("openpyxl.cell", "tables").WriteOnlyCell(page, text)
    cell.data_type = kind
    return cell


def _check_fit(columns: Columns) -> None:
    rows = max(map(len, columns.values())) + 1
    if rows > _MAX_ROWS or len(columns) > _MAX_COLUMNS:
        raise InputError(
            f"a worksheet cannot hold {rows:,} rows by {len(columns):,} columns; use .csv or .eqp"
        )
    for name, column in columns.items():
        if isinstance(column, list) and len(longest := max(column, key=len)) > _MAX_TEXT:
            raise InputError(
                f"a worksheet's cell cannot hold {name} {quoted(longest)}; use .csv or .eqp"
            )
