"""Tables in text files: `.csv`, `.tsv` and `.txt`."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from equipoise.core.errors import InputError
from equipoise.tables import cells
from equipoise.tables.sheet import (
    HEADER_SEARCH_ROWS,
    NO_HEADER,
    Columns,
    Sheet,
    from_records,
    is_header,
    loose,
)

_DELIMITERS = ",;\t|"
_LONGEST_CELL = 2**31 - 1


def read(path: Path) -> Sheet:
    csv.field_size_limit(_LONGEST_CELL)  # one cell may list every state
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = list(islice(file, HEADER_SEARCH_ROWS))
        if not any(map(str.strip, head)):
            raise InputError("the file is empty")
        for skipped, line in enumerate(head):
            splits = {mark: next(_reader([line], mark, strict=False)) for mark in _DELIMITERS}
            if fitting := [mark for mark, row in splits.items() if is_header(row)]:
                delimiter = max(fitting, key=lambda mark: "state" in map(loose, splits[mark]))
                # What stands above the header need not be well-formed.
                lines = chain(["\n"] * skipped, head[skipped:], file)
                if sheet := from_records(_records(lines, delimiter), ragged=True):
                    return replace(sheet, delimiter=delimiter)
                break
    raise InputError(f"{NO_HEADER}, parted by commas, semicolons or tabs")


def write(columns: Columns, file: IO[bytes], delimiter: str = ",") -> None:
    texts = [
        list(map(cells.inert, column))
        if isinstance(column, list)
        else list(map(cells.number_text, column.tolist()))
        for column in columns.values()
    ]
    # The mark tells Excel that the text is UTF-8; plain ASCII needs none.
    plain = all("".join(column).isascii() for column in (columns, *texts))
    stream = io.TextIOWrapper(file, "utf-8" if plain else "utf-8-sig", newline="")
    writer = csv.writer(stream, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(cells.inert, columns))
    writer.writerows(zip(*texts, strict=True))
    stream.detach()


def _reader(lines: Iterable[str], delimiter: str, *, strict: bool) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _records(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    reader = _reader(lines, delimiter, strict=True)
    try:
        yield from reader
    except csv.Error as error:
        raise InputError(
            f"row {reader.line_num}: a quotation mark is out of place, "
            f"or the file is cut short ({error})"
        ) from error
