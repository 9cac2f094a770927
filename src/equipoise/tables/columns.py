"""Columns that the tables of several kinds of result share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from equipoise.core.errors import InputError
from equipoise.core.solution import Solution
from equipoise.tables import cells
from equipoise.tables.sheet import Columns


def verdict_columns(solution: Solution, rows: int) -> Columns:
    return {
        "concept": [solution.concept.name] * rows,
        "certified": np.full(rows, solution.certified),
    }


def from_rows(rows: Sequence[Mapping[str, Any]]) -> Columns:
    """Columns of numbers where all values are numbers or None, else of text."""

    def column(values: list[Any]) -> list[str] | np.ndarray:
        if all(value is None or isinstance(value, Real) for value in values):
            return np.array([np.nan if value is None else value for value in values])
        return ["" if value is None else cells.single_line(str(value)) for value in values]

    if not rows:
        raise InputError("there is no row to write")
    return {name: column([row[name] for row in rows]) for name in rows[0]}
