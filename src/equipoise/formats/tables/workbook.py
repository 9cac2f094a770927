"""Tables in Excel workbooks."""

from __future__ import annotations

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import IO, Any

from equipoise.errors import InputError, optional
from equipoise.formats.tables.cells import number_text
from equipoise.formats.tables.sheet import NO_HEADER, Columns, Sheet, from_records, quoted
from equipoise.storage import check_bytes, decoding

_MAX_ROWS, _MAX_COLUMNS, _MAX_TEXT = 1_048_576, 16_384, 32_767  # Excel's own limits


def read(path: Path) -> Sheet:
    """The one worksheet that has a table's header."""
    openpyxl = optional("openpyxl", "tables")
    with decoding("an .xlsx workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about styles and extensions that it skips
        check_bytes(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))

        @cache
        def book(*, results: bool) -> Any:
            return openpyxl.load_workbook(file, read_only=True, data_only=results)

        tables = {
            page.title: sheet
            for page in book(results=False).worksheets
            if (sheet := from_records(_records(page.title, book), ragged=False))
        }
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


def _records(title: str, book: Any) -> Iterator[list[str]]:
    """Each row's cells as text; a formula gives its stored result, or else its own text."""

    def rows(*, results: bool) -> Any:
        page = book(results=results)[title]
        page.reset_dimensions()  # some programs state a wrong size
        return page.iter_rows(values_only=not results)

    computed = None
    for number, row in enumerate(rows(results=False)):
        values = list(row)
        if formulas := [i for i, value in enumerate(values) if _may_be_formula(value)]:
            computed = computed or enumerate(rows(results=True))
            stored = next(cells for place, cells in computed if place == number)
            for i in formulas:
                if stored[i].value is not None or stored[i].data_type == "str":
                    values[i] = stored[i].value
        yield [
            "" if value is None else number_text(value) if type(value) is float else str(value)
            for value in values
        ]


def _may_be_formula(value: Any) -> bool:
    return value.startswith("=") if isinstance(value, str) else hasattr(value, "ref")


def _cell(page: Any, value: Any) -> Any:
    """The value, in a cell of a fixed type where openpyxl would otherwise change it."""
    if value == "" or value != value:
        return None
    if isinstance(value, str) and value.startswith(("=", "#")):
        text, kind = value, "s"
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
