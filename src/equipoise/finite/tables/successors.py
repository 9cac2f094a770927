"""Where play goes next: the `phi_<state>` columns, and the checks of any row's probabilities."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

import numpy as np
from scipy import sparse

from equipoise.core.arrays import Floats
from equipoise.finite.game.checks import SUM_TOLERANCE
from equipoise.finite.tables.layout import matches
from equipoise.tables import cells
from equipoise.tables.sheet import Faults, Sheet, quoted

_EXACT = re.compile(r"\d\s*/\s*100+\s*(?:[,;\"'}]|\Z)")  # as `exact_fraction` writes
_SINGLE_PRECISION = 1e-6
_LARGEST_ROUNDING = 0.025


def from_phi(
    sheet: Sheet, columns: dict[str, int], states: Sequence[str], faults: Faults
) -> sparse.csr_array:
    """A row per row of the sheet, from one column per next state."""
    rows, targets, chances = [np.empty(0, int)], [np.empty(0, int)], [np.empty(0)]
    bad, unknown = [], []
    owners = matches(columns, states)
    for (name, place), target in zip(columns.items(), owners, strict=True):
        column = cells.numbers(sheet.columns[place], blank=0.0)
        bad += [(row, place) for row in np.flatnonzero(~is_chance(column))]
        (used,) = np.nonzero(is_chance(column) & (column > 0))
        if target >= 0:
            rows.append(used)
            targets.append(np.full(len(used), target))
            chances.append(column[used])
        elif len(used):
            unknown.append((used[0], name))
    for row, place in faults.first_few(sorted(bad)):
        cell = sheet.columns[place][row]
        faults.add(no_chance(sheet.row_numbers[row], sheet.header[place].strip(), cell))
    for row, name in faults.first_few(sorted(unknown)):
        faults.add(no_state(sheet.row_numbers[row], name))
    matrix = sparse.csr_array(
        (np.concatenate(chances), (np.concatenate(rows), np.concatenate(targets))),
        shape=(len(sheet.row_numbers), len(states)),
    )
    if not (bad or unknown) and (matrix.sum(axis=1) < 1 - SUM_TOLERANCE).any():
        for state in faults.first_few(sorted(set(range(len(states))) - set(owners))):
            faults.add(
                f"the header has no phi_{states[state]}, and some rows sum under 1; "
                f"add that column, with zeros if no row leads there"
            )
    return matrix


def check_sums(matrix: sparse.csr_array, sheet: Sheet, places: list[int], faults: Faults) -> None:
    """Refuse sums over 1, and sums under 1 that may be no more than rounding."""
    sums = matrix.sum(axis=1)
    if sheet.single_precision:
        near = np.abs(sums - 1) < _SINGLE_PRECISION
        matrix.data /= np.repeat(np.where(near, sums, 1.0), np.diff(matrix.indptr))
        sums[near] = 1
    for row in faults.first_few(np.flatnonzero(sums > 1 + SUM_TOLERANCE)):
        hint = "; write rounded ones as fractions, such as 2/3" * int(sums[row] < 1.025)
        faults.add(
            f"row {sheet.row_numbers[row]}: the probabilities sum to {sums[row]:.12g}, "
            f"which is over 1{hint}"
        )
    for row in faults.first_few(
        row
        for row in np.flatnonzero(may_be_rounding(matrix))
        if not any(_EXACT.search(sheet.columns[place][row]) for place in places)
    ):
        faults.add(_rounding(sheet.row_numbers[row], matrix[[row]].data))


def may_be_rounding(matrix: sparse.csr_array) -> np.ndarray:
    """The rows that fall short of 1 by less than their last written digits could explain."""
    short = 1 - matrix.sum(axis=1)
    suspect = (short > SUM_TOLERANCE) & (short < _LARGEST_ROUNDING)
    part = matrix[np.flatnonzero(suspect)]
    unit = np.zeros(part.nnz)  # of each number's last digit; 0 where it has all its digits
    for digits in range(12, 0, -1):
        unit[np.abs(part.data - part.data.round(digits)) < 1e-15] = 10.0**-digits
    if part.nnz:
        starts = part.indptr[:-1]
        # A number such as 0.5 may have lost the zeros that made it as long as the others.
        finest = np.repeat(np.minimum.reduceat(unit, starts), np.diff(part.indptr))
        unit = np.where(unit > 0.05, finest, unit) * (part.data > 0)
        # Two digits may have been rounded; more may also have been cut off.
        slack = np.add.reduceat(np.where(unit > 0.005, unit / 2, unit), starts)
        suspect[suspect] = short[suspect] < slack * (1 - 1e-6)
    return suspect


def is_chance(values: Floats) -> np.ndarray:
    return np.isfinite(values) & (values >= 0)


def no_chance(row: int, what: str, cell: str) -> str:
    return f"row {row}: {what} is {quoted(cell.strip())}; it must be a number from 0 to 1"


def no_state(row: int, label: str) -> str:
    return (
        f"row {row}: unknown successor {quoted(label)}; "
        f"no row has that state (is it misspelt, or is the file cut short?)"
    )


def exact_fraction(chance: float) -> str:
    digits = Decimal(repr(chance))
    scale = 10 ** max(2, -int(digits.as_tuple().exponent))
    return f"{int(digits * scale)}/{scale}"


def _rounding(row: int, chances: Floats) -> str:
    total, first = chances.sum(), float(chances[chances > 0][0])
    meant = Fraction(first / total).limit_denominator(100 if first > 0.02 else 10_000)
    return (
        f"row {row}: the probabilities sum to {total:.12g}, which may be rounding or a chance that "
        f"play ends. If play goes on, make them sum to 1, as with {meant} for {first!r}; if it may "
        f"end, write one as an exact fraction, as with {exact_fraction(first)}"
    )
