"""A table as columns of text, whichever kind of file it came from, and its faults."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice
from typing import TypeVar

import numpy as np

from equipoise.core.arrays import Integers
from equipoise.core.errors import InputError
from equipoise.core.limits import check_size
from equipoise.tables.cells import composed

HEADER_SEARCH_ROWS = 100
NO_HEADER = (
    "found no header: one of the first rows must name the columns, "
    "as in state, a_<player>, u_<player>, to_state"
)

# A table to be written: lists of text, or arrays of numbers in which NaN is a blank.
Columns = dict[str, list[str] | np.ndarray]

_FAULTS_OF_A_KIND = 5
_CHUNK_ROWS = 150  # too few to wake the garbage collector, which would walk every column
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Sheet:
    """The cells under a header.

    Attributes:
        row_numbers: Each row's number as its user sees it.
        widths: The cells that each row of a text file really had; None where cells have fixed
            places.
        single_precision: Some numbers were stored in 32 bits, so their sums are only that exact.
        delimiter: What parts the cells of a text file.
        uncalculated: The row number and the column of each formula whose result a workbook lacks.
    """

    header: list[str]
    columns: list[list[str]]
    row_numbers: Integers
    widths: Integers | None = None
    single_precision: bool = False
    delimiter: str = ""
    uncalculated: Sequence[tuple[int, int]] = ()

    def where(self, keep: np.ndarray) -> Sheet:
        """The rows that a mask selects."""
        flags = keep.tolist()
        return replace(
            self,
            columns=[list(compress(column, flags)) for column in self.columns],
            row_numbers=self.row_numbers[keep],
            widths=None if self.widths is None else self.widths[keep],
        )

    def with_columns(self, changed: dict[int, list[str]]) -> Sheet:
        return replace(self, columns=[changed.get(*own) for own in enumerate(self.columns)])


class Faults:
    """What is wrong with a file, gathered so that one message can tell it all."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def add(self, line: str) -> None:
        self._lines.append(line)

    def first_few(self, cases: Iterable[_Item]) -> Iterator[_Item]:
        """The first cases of one kind of fault, each to be added; the rest are only counted."""
        listed = cases if isinstance(cases, np.ndarray) else list(cases)
        yield from listed[:_FAULTS_OF_A_KIND]
        if len(listed) > _FAULTS_OF_A_KIND:
            self.add(f"... and {len(listed) - _FAULTS_OF_A_KIND:,} more of that kind")

    def raise_any(self) -> None:
        if len(self._lines) == 1:
            raise InputError(self._lines[0])
        if self._lines:
            raise InputError("\n  ".join(["several things are wrong:", *self._lines]))


def quoted(cell: str) -> str:
    """A cell as a message shows it."""
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


def loose(name: str) -> str:
    """A column's name without its case and its way of parting words."""
    return re.sub(r"[\s_-]+", "_", composed(name).strip()).casefold()


def is_header(cells: Sequence[str]) -> bool:
    """Whether a row names the table's columns, even if it lacks some."""
    kinds = {re.sub(r"^(a|u|phi)_.*", r"\1_", loose(cell)) for cell in cells}
    return len(kinds & {"state", "a_", "u_", "phi_", "to_state", "probability"}) >= 2


def from_records(records: Iterator[list[str]], *, ragged: bool) -> Sheet | None:
    """The sheet under the first header in `records`, if they have one.

    Where rows are not `ragged`, a short row just has blank cells at its end.
    """
    found = (
        (number, cells)
        for number, cells in enumerate(islice(records, HEADER_SEARCH_ROWS), start=1)
        if is_header(cells)
    )
    number, header = next(found, (0, []))
    if not header:
        return None
    # One more column than the header has catches whatever stands beyond it.
    width = len(header)
    columns: list[list[str]] = [[] for _ in range(width + 1)]
    widths: list[int] = []
    while chunk := list(islice(records, _CHUNK_ROWS)):
        lengths = list(map(len, chunk))
        widths += lengths
        check_size(len(widths) - 1, 1)
        if set(lengths) == {width}:
            columns[-1] += [""] * len(chunk)
        else:
            chunk = [[*(row + [""] * width)[:width], "".join(row[width:])] for row in chunk]
        for column, cells in zip(columns, zip(*chunk, strict=True), strict=False):
            column += cells
    rows = np.arange(len(widths)) + number + 1
    return Sheet([*header, ""], columns, rows, np.array(widths, np.int64) if ragged else None)
