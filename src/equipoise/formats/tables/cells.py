"""Labels and numbers as people write them in cells, and as we write them back."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np

from equipoise.arrays import Floats, Integers
from equipoise.errors import InputError

DISCOUNT_ROW = "delta"

# A spreadsheet would run text that starts like a formula; an apostrophe before it keeps it text.
_FORMULA = re.compile(r"(?![-+][0-9.]+\Z)[=+\-@]")
_GUARDED = re.compile(rf"'+(?:[=+\-@]|{DISCOUNT_ROW}\Z)")
_UNWRITABLE = re.compile(r"\A\s|\s\Z|[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?!\1)([.,]\d+)?")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_BRACKETED = re.compile(r"\((\d+(?:\.\d+)?)\)")  # an accountant's negative number
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019\u2044", "--   '/")


def inert(cell: str) -> str:
    """A text file's cell that no spreadsheet takes for a formula."""
    return "'" + cell if _FORMULA.match(cell) else cell


def cell_of(label: str) -> str:
    """The cell from which `label_of` gives this label back."""
    return "'" + label if _GUARDED.match(label) else label


def label_of(cell: str) -> str:
    """A cell without its outer spaces and its guarding apostrophe."""
    cell = cell.strip()
    return cell[1:] if _GUARDED.match(cell) else cell


def composed(label: str) -> str:
    """One spelling for letters that Unicode can write in two ways."""
    return unicodedata.normalize("NFC", label)


def check_writable(kind: str, labels: Sequence[str], *, may_be_blank: bool = False) -> None:
    if len(set(map(composed, labels))) < len(labels):
        raise InputError(f"two {kind}s differ only in how Unicode spells them; save as .eqp")
    for label in labels:
        if _UNWRITABLE.search(label) or not (label or may_be_blank):
            raise InputError(
                f"a table cannot hold the {kind} {label!r}, which is blank or has outer spaces or "
                f"control characters; rename it, or save as .eqp"
            )


def single_line(text: str) -> str:
    """Free text without the control characters that a workbook refuses."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def numbered(cells: Sequence[str]) -> tuple[list[str], Integers]:
    """The different cells in order of first appearance, and each cell's place among them."""
    places: defaultdict[str, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(places.__getitem__, cells), np.int64, len(cells))
    return list(places), codes


def labelled(cells: Sequence[str]) -> tuple[list[str], Integers]:
    """As `numbered`, for the labels that the cells hold, each as it is first spelt."""
    texts, codes = numbered(cells)
    labels = list(map(label_of, texts))
    _, merged = numbered(list(map(composed, labels)))
    return [labels[i] for i in np.unique(merged, return_index=True)[1].tolist()], merged[codes]


def numbers(cells: Sequence[str], blank: float = math.nan) -> Floats:
    """The cells' numbers, with NaN for whatever is none. A lone comma is a decimal mark."""
    try:
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        texts, codes = numbered(cells)
        return np.array([number(text) if text.strip() else blank for text in texts])[codes]


def number(cell: str) -> float:
    """A decimal with either mark, a fraction, a percentage, or digits grouped in threes."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        cell = cell.translate(_TYPOGRAPHY).strip().removeprefix("'")
    try:
        if accounting := _BRACKETED.fullmatch(cell):
            return -number(accounting[1])
        if cell.endswith("%"):
            return float(cell[:-1].strip().replace(",", ".") + "e-2")
        if "/" in cell:
            above, below = (int(own) if own.isdecimal() else float(own) for own in cell.split("/"))
            return above / below
        if not _EITHER_WAY.fullmatch(cell) and (grouped := _THOUSANDS.fullmatch(cell)):
            cell = cell.replace(grouped[1], "")
        return float(cell.replace(",", "."))
    except (ValueError, ArithmeticError):
        return math.nan


def ambiguous_numbers(columns: Sequence[Sequence[str]]) -> set[str]:
    """Cells such as `1,234` whose mark the other cells do not show to be a decimal one."""
    if not any("," in "".join(column) for column in columns):
        return set()
    unsure: dict[str, str] = {}
    decimal_marks = set()
    for cell in set().union(*columns):
        if either := _EITHER_WAY.fullmatch(cell.translate(_TYPOGRAPHY).strip()):
            unsure[cell] = either[1]
        elif marks := [mark for mark in ".," if cell.count(mark) == 1]:
            decimal_marks.add(max(marks, key=cell.index))
    return {cell for cell, mark in unsure.items() if decimal_marks != {mark}}


def number_text(value: float) -> str:
    """The shortest text that reads back as the same number; NaN is a blank."""
    return "" if value != value else repr(value).removesuffix(".0")
