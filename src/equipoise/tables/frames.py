"""Tables in pandas data frames and in Stata's `.dta` files."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from equipoise.core.errors import InputError, optional
from equipoise.core.limits import check_size
from equipoise.core.storage import decoding
from equipoise.tables.cells import stored_text
from equipoise.tables.sheet import NO_HEADER, Columns, Sheet, from_records, is_header


def sheet_of(frame: Any) -> Sheet:
    """A frame's cells as text. Rows are counted from 1, and a named index counts as columns."""
    check_size(len(frame) - 1, 1)
    if named := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(named)
    series = [column for _, column in frame.items()]
    header, columns = list(map(str, frame.columns)), list(map(_texts, series))
    if is_header(header):
        narrow = any(str(column.dtype).lower() == "float32" for column in series)
        return Sheet(header, columns, np.arange(len(frame)) + 1, single_precision=narrow)
    # A title took the header's place when the frame was read.
    if sheet := from_records(map(list, zip(*columns, strict=True)), ragged=False):
        return sheet
    raise InputError(NO_HEADER)


def frame_of(columns: Columns) -> Any:
    return optional("pandas", "tables").DataFrame(columns)


def read_stata(path: Path) -> Sheet:
    pandas = optional("pandas", "tables")
    with decoding("a Stata file"):
        return sheet_of(pandas.read_stata(path))


def write_stata(columns: Columns, file: IO[bytes]) -> None:
    renamed = optional("pandas.errors", "tables").InvalidColumnName
    columns = {name: _within_stata(column) for name, column in columns.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("error", renamed)
        try:
            frame_of(columns).to_stata(file, write_index=False, version=118)
        except renamed as error:
            raise InputError(
                "Stata's column names, such as those of players and parameters, take only letters, "
                "digits and underscores, up to 32 in all; rename them, or use .csv"
            ) from error


def _within_stata(column: list[str] | np.ndarray) -> list[str] | np.ndarray:
    """Stata keeps the numbers from 2**1023 up, infinity among them, for its missing values."""
    if isinstance(column, list) or column.dtype.kind != "f":
        return column
    return np.where(np.abs(column) < 2.0**1023, column, np.nan)


def _texts(column: Any) -> list[str]:
    if str(column.dtype).lower() == "float32":
        # By way of its shortest text, so that 0.9 stays 0.9.
        column = column.astype(str).replace("<NA>", "nan").astype(float)
    values = column.astype(object).where(column.notna(), "").tolist()
    return [value if type(value) is str else _text(value) for value in values]


def _text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return stored_text(float(value))
    if isinstance(value, Mapping):
        return json.dumps({_text(key): _text(chance) for key, chance in value.items()})
    return str(value)
