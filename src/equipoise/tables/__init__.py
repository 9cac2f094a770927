"""Tables as text files, workbooks and data frames, whatever they hold."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from equipoise.tables.sheet import Sheet

TABLE_SUFFIXES = ".csv", ".tsv", ".txt", ".xlsx", ".dta"


def is_frame(thing: object) -> bool:
    return "pandas" in sys.modules and isinstance(thing, sys.modules["pandas"].DataFrame)


def read_sheet(source: Any) -> Sheet:
    """The cells of a frame, or of the file at a `Path`."""
    from equipoise.tables import delimited, frames, workbook

    if is_frame(source):
        return frames.sheet_of(source)
    readers = {".xlsx": workbook.read, ".dta": frames.read_stata}
    return readers.get(source.suffix.lower(), delimited.read)(source)
