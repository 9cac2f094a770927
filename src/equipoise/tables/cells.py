"""Labels and numbers as people write them in cells, and as we write them back."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.errors import InputError

TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)
DISCOUNT_ROW = "delta"

# A spreadsheet would run text that starts like a formula; an apostrophe before it keeps it text.
_FORMULA = re.compile(r"(?![-+][0-9.]+\Z)[=+\-@]")
_GUARDED = re.compile(rf"'+(?:[=+\-@]|{DISCOUNT_ROW}\Z)")
_UNWRITABLE = re.compile(r"\A\s|\s\Z|[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?!\1)([.,]\d+)?")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_NEGATIVE = re.compile(r"\((\d[\d.,' ]*)\)|(\d[\d.,' ]*)-")  # as accountants write
_WHOLE = re.compile(r"\A(-?\d+)\.0+\Z")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # as East Asian keyboards type
_TYPOGRAPHY = _FULL_WIDTH | str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019\u2044", "--   '/")


class Stored(str):
    """The text of a number that was never text, so that its point can only be a decimal one."""

    __slots__ = ()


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


def folded(label: str) -> str:
    """A label without what typing changes by accident: case, width, spaces, `.0` after a number."""
    return _WHOLE.sub(r"\1", " ".join(composed(label).translate(_FULL_WIDTH).casefold().split()))


def have_twins(labels: Iterable[str]) -> bool:
    """Whether two of the labels differ only by what `folded` drops."""
    spellings = set(map(composed, labels))
    return len(set(map(folded, spellings))) < len(spellings)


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


def typed(cell: str) -> str:
    """A number's text in plain characters."""
    return cell.translate(_TYPOGRAPHY).strip().removeprefix("'")


def number(cell: str) -> float:
    """A decimal with either mark, a fraction, a percentage, or digits grouped in threes."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        cell = typed(cell)
    try:
        if accounting := _NEGATIVE.fullmatch(cell):
            return -number(accounting[1] or accounting[2])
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


def number_text(value: float) -> str:
    """The shortest text that reads back as the same number; NaN is a blank."""
    return "" if value != value else repr(value).removesuffix(".0")


def stored_text(value: float) -> str:
    """As `number_text`, for a number that a workbook or a frame holds as one."""
    return Stored(number_text(value))
