"""The `to_state` column of a game table: a label, pairs such as `low: 0.3`, JSON, or a blank."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Container, Sequence
from functools import cached_property
from itertools import repeat

import numpy as np
from scipy import sparse

from equipoise.core.arrays import Floats, Integers
from equipoise.finite.tables.successors import (
    exact_fraction,
    is_chance,
    may_be_rounding,
    no_chance,
    no_state,
)
from equipoise.tables import cells
from equipoise.tables.sheet import Faults, Sheet, quoted

# A label (which may hold commas and colons), its probability, and a separator; or else the rest.
_PAIR = re.compile(
    r"([^:]*+(?::[^:]*+)*?):(\s*+\d++,\d[^:,;\n]*+|[^:,;\n]*+)(?:[,;\n]\s*+|\Z)|(?s:.+)"
)
_PLAIN_LABEL = re.compile(r"""[^:;{}'"\n]+""")
_PIECE = 2000


def from_to_state(
    sheet: Sheet, place: int, states: Sequence[str], faults: Faults
) -> sparse.csr_array:
    """A row per row of the sheet, from cells that hold a label, pairs, or nothing."""
    texts, finder = sheet.columns[place], _StateFinder(states)
    # In pieces, so that the millions of small strings of a large table never exist together.
    pieces = (texts[start : start + _PIECE] for start in range(0, len(texts), _PIECE))
    parsed = [_parsed(piece, finder) for piece in pieces]
    targets, chances, lengths = map(np.concatenate, zip(*parsed, strict=True))
    ends = np.append(0, lengths.cumsum())
    sound = (targets >= 0) & is_chance(chances)
    for entry in faults.first_few(np.flatnonzero(~sound)):
        cell = np.searchsorted(ends, entry, "right") - 1
        row = sheet.row_numbers[cell]
        label, chance = (own[entry - ends[cell]] for own in _pairs(texts[cell], finder.known))
        faults.add(
            no_state(row, label.strip())
            if targets[entry] < 0
            else no_chance(row, f"the probability of {quoted(label)}", chance)
        )
    _check_strays(sheet, place, finder.known, faults)
    parts = np.where(sound, chances, 0.0), np.maximum(targets, 0), ends
    return sparse.csr_array(parts, shape=(len(texts), len(states)))


def to_state_cells(matrix: sparse.csr_array, states: Sequence[str]) -> list[str]:
    """The `to_state` column that reads back as `matrix`."""
    plain = [bool(_PLAIN_LABEL.fullmatch(label)) for label in states]
    known, all_plain = set(states), all(plain)
    targets, ends = matrix.indices.tolist(), matrix.indptr.tolist()
    chances = list(map(cells.number_text, matrix.data.tolist()))
    for row in np.flatnonzero(may_be_rounding(matrix)):
        chances[ends[row]] = exact_fraction(float(matrix.data[ends[row]]))

    def cell(start: int, stop: int) -> str:
        if stop - start == 1 and chances[start] == "1":
            return cells.cell_of(states[targets[start]])
        text = ", ".join([f"{states[targets[i]]}: {chances[i]}" for i in range(start, stop)])
        if text not in known and (all_plain or all(plain[s] for s in targets[start:stop])):
            return text
        pairs = {states[targets[i]]: chances[i] for i in range(start, stop)}
        return json.dumps(
            {label: p if "/" in p else float(p) for label, p in pairs.items()}, ensure_ascii=False
        )

    return list(map(cell, ends[:-1], ends[1:]))


def labels_in(cell: str, known: Container[str]) -> list[str]:
    return _pairs(cell, known)[0]


def _check_strays(sheet: Sheet, place: int, known: Container[str], faults: Faults) -> None:
    """Pairs typed without quotation marks run on into the next column, and play would end."""
    if place + 1 == len(sheet.columns) or ":" not in "".join(beside := sheet.columns[place + 1]):
        return
    for row in faults.first_few(
        row
        for row, (own, cell) in enumerate(zip(sheet.columns[place], beside, strict=True))
        if ":" in own
        and cell.rpartition(":")[0].strip() in known
        and is_chance(cells.numbers([cell.rpartition(":")[2]])).all()
    ):
        faults.add(
            f"row {sheet.row_numbers[row]}: {quoted(beside[row])} stands beside to_state; "
            f"put all pairs in one cell, with quotation marks around it"
        )


def _pairs(cell: str, known: Container[str]) -> tuple[list[str], list[str]]:
    """The labels in a cell and their probabilities; what is no list of pairs is one label."""
    if (text := cells.label_of(cell)) in known:
        return [text], ["1"]
    if text.startswith("{") and text.endswith("}"):
        try:
            pairs = json.loads(text, object_pairs_hook=list)
        except (ValueError, RecursionError):
            text = text[1:-1].strip()  # Python's way of printing a dict, or bare labels
        else:
            return [label for label, _ in pairs], [str(chance) for _, chance in pairs]
    parts = _PAIR.split(text)
    return ([text], ["1"]) if parts[-2:] == [None, ""] else (parts[1::3], parts[2::3])


def _parsed(texts: list[str], finder: _StateFinder) -> tuple[Integers, Floats, Integers]:
    """The cells' successors and probabilities, end to end, and how many each cell has."""
    labels: list[str] = []
    written: list[str] = []
    lengths = []
    for text in texts:
        names, chances = _pairs(text, finder.known)
        labels += names
        written += chances
        lengths.append(len(names))
    return finder.find(labels), cells.numbers(written), np.array(lengths)


class _StateFinder:
    """From labels to states, also in another case, in quotes, or with `.0` after a number."""

    def __init__(self, states: Sequence[str]) -> None:
        # Fresh copies lie together in memory, which speeds millions of look-ups.
        self.known = {label: state for state, label in enumerate(json.loads(json.dumps(states)))}

    def find(self, labels: list[str]) -> Integers:
        """Each label's state, or -1."""
        targets = np.fromiter(map(self.known.get, labels, repeat(-1)), np.int64, len(labels))
        for entry in np.flatnonzero(targets < 0).tolist():
            text = cells.composed(labels[entry].strip())
            bare = text.strip("'\"")
            spellings = text, bare, cells.number(text), (cells.folded(bare),)
            targets[entry] = next((self._alike[own] for own in spellings if own in self._alike), -1)
        return targets

    @cached_property
    def _alike(self) -> dict[object, int]:
        alike: dict[object, int] = {}
        for label, state in self.known.items():
            for spelling in cells.composed(label), cells.number(label), (cells.folded(label),):
                alike[spelling] = -1 if spelling in alike else state
        alike.pop(math.nan, None)  # which every label that is no number gives
        return alike
