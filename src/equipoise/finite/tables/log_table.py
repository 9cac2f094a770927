"""The table of a log: a row per step, in the game table's columns."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.errors import InputError
from equipoise.core.storage import reading
from equipoise.finite.tables.game_table import amounts
from equipoise.finite.tables.layout import EXACT_LABELS, Layout, layout_of, matches
from equipoise.finite.tables.notation import without_thousands
from equipoise.finite.tables.rows import (
    check_calculated,
    check_spill,
    check_widths,
    data_rows,
    without_totals,
)
from equipoise.learning.log import Log
from equipoise.tables import TABLE_SUFFIXES, cells, is_frame, read_sheet
from equipoise.tables.sheet import Faults, Sheet, quoted

# What R, pandas, SQL, Stata and Excel write for a blank.
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "\\n", ".", "-"}
_YES, _NO = {"1", "true", "yes"}, {"0", "false", "no"} | _MISSING
_PAIRS = re.compile(r"\{.*\}|.*:\s*(0?[.,]\d+|\d+/\d+|1)")


def read_log(source: Any) -> Log:
    """The log in a frame or a table file, or an `InputError` that lists what is wrong with it."""
    if is_frame(source):
        return _log_in(read_sheet(source))
    with reading(source) as file:
        if file.suffix.lower() not in TABLE_SUFFIXES:
            raise InputError(f"a log must be a frame or a table: {', '.join(TABLE_SUFFIXES)}")
        return _log_in(read_sheet(file))


def holds_a_log(path: str) -> bool:
    """Whether a table file lacks the row of discounts that a game table has."""
    with reading(path) as file:
        sheet = read_sheet(file)
        labels = set(sheet.columns[layout_of(sheet.header).single["state"]])
        return cells.DISCOUNT_ROW not in map(cells.folded, labels)


def _log_in(sheet: Sheet) -> Log:
    layout, faults = layout_of(sheet.header), Faults()
    paid = layout.by_player("u", faults)
    if "to_state" not in layout.single:
        faults.add("the header has no column named to_state, for the state after each step")
    faults.raise_any()
    sheet = data_rows(sheet, layout)
    check_spill(sheet, faults)
    sheet = without_totals(without_thousands(sheet, paid, faults), layout, paid)
    check_calculated(sheet, layout)
    check_widths(sheet, layout, faults)
    rewards = amounts(sheet, paid, math.nan, faults)
    names, states = _labels(sheet, layout, layout.single["state"], faults)
    for row in faults.first_few(_rows_of("", names, states)):
        faults.add(f"row {sheet.row_numbers[row]}: the state is blank; name it in every row")
    places = list(layout.family["a"].values())
    menus, actions = zip(*(_labels(sheet, layout, place, faults) for place in places), strict=True)
    for row in _rows_of(cells.DISCOUNT_ROW, names, states)[:1]:
        if not any(menu[own[row]] for menu, own in zip(menus, actions, strict=True)):
            raise InputError(
                f"row {sheet.row_numbers[row]} holds discounts, so this is a game's table and no "
                f"log; solve it, or take that row out"
            )
    for place, menu, own in zip(places, menus, actions, strict=True):
        blank = _rows_of("", menu, own)
        for row in faults.first_few(blank[np.isin(states[blank], np.delete(states, blank))]):
            faults.add(
                f"row {sheet.row_numbers[row]}: {sheet.header[place].strip()} is blank, though "
                f"that player acts in state {quoted(names[states[row]])} in other rows"
            )
    names, successors = _successors(sheet, layout, names, faults)
    first = _first_rows(sheet, layout, faults)
    faults.raise_any()
    names, rank = _sorted(names)
    return Log(
        players=layout.players,
        state_labels=names,
        action_labels=list(menus),
        states=rank[states],
        actions=np.column_stack(actions),
        rewards=rewards,
        successors=np.append(rank, len(names))[successors],
        first=first,
        column=partial(_column, sheet),
    )


def _first_rows(sheet: Sheet, layout: Layout, faults: Faults) -> np.ndarray | None:
    if "initial" not in layout.single:
        return None
    labels, codes = cells.labelled(sheet.columns[layout.single["initial"]])
    marks = [cells.folded(label) for label in labels]
    for code in faults.first_few(i for i, own in enumerate(marks) if own not in _YES | _NO):
        row = sheet.row_numbers[np.argmax(codes == code)]
        faults.add(
            f"row {row}: initial is {quoted(labels[code])}; "
            f"in a log it is 1 in the first row of an episode, and otherwise 0 or blank"
        )
    if set(marks) <= _NO:
        faults.add("initial marks no row as the first of an episode")
    return np.asarray(np.array([own in _YES for own in marks])[codes])


def _column(sheet: Sheet, name: str) -> Floats:
    header, faults = [cell.strip() for cell in sheet.header], Faults()
    if header.count(name) > 1 or (place := matches([name], header)[0]) < 0:
        raise InputError(f"Cost({name!r}) needs one column of that name; the log has {header}")
    sheet = without_thousands(sheet, [place], faults)
    costs = amounts(sheet, [place], math.nan, faults, "a cost")
    faults.raise_any()
    return costs[:, 0]


def _rows_of(label: str, labels: list[str], codes: Integers) -> Integers:
    return np.flatnonzero(codes == (labels.index(label) if label in labels else -1))


def _labels(sheet: Sheet, layout: Layout, place: int, faults: Faults) -> tuple[list[str], Integers]:
    """A column's sorted labels and each row's index. `2` and `2.0` are one label."""
    labels, codes = cells.labelled(sheet.columns[place])
    if EXACT_LABELS not in layout.single:
        _, merged = cells.numbered([cells.folded(label).rstrip(".") for label in labels])
        lengths = np.array([len(ascii(label)) for label in labels])
        order = np.lexsort((lengths, -np.bincount(codes), merged))
        commonest = order[np.unique(merged[order], return_index=True)[1]]
        # Unlike a game table, a log has no rows that must add up to tell `war` from `War`.
        for twins in faults.first_few(
            (code, usual)
            for code, usual in enumerate(commonest[merged])
            if _style(labels[code]) != _style(labels[usual])
        ):
            row, other = (sheet.row_numbers[np.argmax(codes == own)] for own in twins)
            faults.add(
                f"row {row}: {sheet.header[place].strip()} is {quoted(labels[twins[0]])}, which "
                f"may be the {quoted(labels[twins[1]])} of row {other}, or another; spell them "
                f"alike, or add a column named {EXACT_LABELS} to keep them apart"
            )
        labels, codes = [cells.composed(labels[usual]) for usual in commonest], merged[codes]
    labels, rank = _sorted(labels)
    return labels, rank[codes]


def _style(label: str) -> tuple[list[bool], bool]:
    """Which letters are capitals, and whether a full stop follows."""
    return [own.isupper() for own in label if own.isalpha()], label.endswith(".")


def _successors(
    sheet: Sheet, layout: Layout, states: Sequence[str], faults: Faults
) -> tuple[list[str], Integers]:
    """The states and then those that only `to_state` names, and each row's index; -1 ends play."""
    labels, codes = cells.labelled(sheet.columns[layout.single["to_state"]])
    key = cells.composed if EXACT_LABELS in layout.single else cells.folded
    names, known, found = list(states), {key(own): i for i, own in enumerate(states)}, []
    for label in labels:
        if key(label) not in known and cells.folded(label) not in _MISSING:
            known[key(label)] = len(names)
            names.append(cells.composed(label))
        found.append(known.get(key(label), -1))
    successors = np.array(found)[codes]
    strange = (i for i in range(len(states), len(names)) if _PAIRS.fullmatch(names[i]))
    for state in faults.first_few(strange):
        faults.add(
            f"row {sheet.row_numbers[np.argmax(successors == state)]}: to_state is "
            f"{quoted(names[state])}; a log names the one state that came next, with no chances"
        )
    return names, successors


def _sorted(labels: Sequence[str]) -> tuple[list[str], Integers]:
    """In an order that the rows' does not change, with `s2` before `s10`; and each one's rank."""

    def key(label: str) -> tuple[object, ...]:
        parts: list[Any] = re.split(r"(\d{1,18})", label)
        parts[1::2] = map(int, parts[1::2])
        number = cells.number(label)
        return not label, number if math.isfinite(number) else math.inf, parts, label

    order = sorted(range(len(labels)), key=lambda place: key(labels[place]))
    return [labels[place] for place in order], np.argsort(order)
