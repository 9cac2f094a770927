"""Newton's matrix for the optimality conditions of a tape, and its sparse factors.

The pattern is found once. With one decision maker the matrix is symmetric. For a game, the rows of
stationarity come from the players' own tapes, and all players share each limit's multiplier: the
variational equilibrium (Facchinei and Kanzow, "Generalized Nash Equilibrium Problems", 2007).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import qdldl
from scipy import sparse

from equipoise.continuous.open_loop.tape import ACTION, DEFINED, LIMIT, PRODUCT, STATE, Tape
from equipoise.continuous.open_loop.writer import check_size
from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import kernel

_Terms = tuple[Integers, Integers, Floats, Integers]


class Pattern(NamedTuple):
    """The strict lower triangle of the factor by columns; and by rows, with each entry's place.

    Numbers are stored as the diagonal, that triangle, and any upper one, transposed.
    """

    starts: np.ndarray
    rows: np.ndarray
    row_starts: np.ndarray
    columns: np.ndarray
    places: np.ndarray


class System(NamedTuple):
    """Places in the matrix, where -1 is none, and the terms of its entries.

    Attributes:
        variable, equation: The column of each slot's value, and the row that ties it to its sum.
        condition, multiplier, origin: For each slot of the choosers' tape: the row of its
            stationarity, the column of its multiplier, and its slot on the first tape.
        signs: 1 and -1 where the diagonal belongs to a variable and to a multiplier.
        constants, targets, factors, derivatives, weighers: The entry `targets[k]` gains
            `factors[k] * local.flat[derivatives[k]]`, times the weight of the slot `weighers[k]` if
            there is one.
    """

    variable: Integers
    equation: Integers
    condition: Integers
    multiplier: Integers
    origin: Integers
    signs: Floats
    constants: Floats
    targets: Integers
    factors: Floats
    derivatives: Integers
    weighers: Integers
    pattern: Pattern
    symmetric: bool


def system_of(program: Tape, choosers: Tape | None = None) -> System:
    own, origin = (
        (program, np.arange(len(program))) if choosers is None else (choosers, choosers.origin)
    )
    *places, signs = _places(program, own, origin)
    variable, equation, condition, multiplier = places
    sums, read, factors, derivatives = _slopes(program, np.arange(len(program)))
    parts = [(equation[sums], variable[read], factors, derivatives, np.full(len(sums), -1))]
    sums, read, factors, derivatives = _slopes(own, origin)
    parts.append((condition[read], multiplier[sums], factors, derivatives, np.full(len(sums), -1)))
    atoms = np.flatnonzero((own.kinds >= PRODUCT) & own.moving)
    products = atoms[own.kinds[atoms] == PRODUCT]
    left = np.append(2 * atoms, 2 * products + 1)
    right = 2 * origin[left // 2] + (left % 2 ^ (own.kinds[left // 2] == PRODUCT))
    first = own.arguments[left].tocoo()
    check_size(np.diff(program.arguments.indptr)[right[first.row]].sum())
    second = program.arguments[right[first.row]].tocoo()
    atom, factors = left[first.row[second.row]] // 2, first.data[second.row] * second.data
    rows = condition[first.col[second.row]]
    parts.append((rows, variable[second.col], factors, 4 * origin[atom] + 2, atom))

    terms = [np.concatenate(part) for part in zip(*parts, strict=True)]
    rows, columns, *terms = (part[(terms[0] >= 0) & (terms[1] >= 0)] for part in terms)
    rank, pattern = _analysed(rows, columns, size := len(signs))
    rows, columns, stored = rank[rows], rank[columns], len(pattern.rows)
    keys = np.repeat(np.arange(size), np.diff(pattern.starts.astype(int))) * size + pattern.rows
    found = np.searchsorted(keys, np.minimum(rows, columns) * size + np.maximum(rows, columns))
    targets = np.where(rows == columns, rows, size + found + stored * (rows < columns))
    length = size + stored * (1 if choosers is None else 2)
    fixed, varying = (targets < length) & (terms[1] < 0), (targets < length) & (terms[1] >= 0)
    variable, equation, condition, multiplier = (np.append(rank, -1)[own] for own in places)
    return System(
        variable,
        equation,
        condition,
        multiplier,
        origin,
        signs[np.argsort(rank)],
        np.bincount(targets[fixed], terms[0][fixed], length).astype(float),
        targets[varying],
        terms[0][varying],
        terms[1][varying],
        terms[2][varying],
        pattern,
        choosers is None,
    )


def _places(program: Tape, own: Tape, origin: Integers) -> tuple[np.ndarray, ...]:
    """Pair rows with columns, so that the diagonal can serve as the pivots.

    A variable goes with the stationarity of its first copy, and its equation with that copy's
    multiplier. Further copies go with their own multipliers.
    """
    variable, equation = np.full((2, len(program)), -1)
    condition, multiplier = np.full((2, len(own)), -1)
    unknown = np.flatnonzero(np.isin(program.kinds, (ACTION, STATE, DEFINED)) & program.moving)
    variable[unknown] = np.arange(len(unknown))
    copies = np.flatnonzero(np.isin(own.kinds, (ACTION, STATE, DEFINED)) & own.moving)
    firsts = copies[np.unique(origin[copies], return_index=True)[1]]
    tied = copies[own.kinds[copies] != ACTION]
    multiplier[tied] = condition[tied] = len(unknown) + np.arange(len(tied))
    condition[firsts] = variable[origin[firsts]]
    equation[unknown] = variable[unknown]
    equation[origin[firsts]] = multiplier[firsts]
    limits = np.flatnonzero((program.kinds == LIMIT) & program.moving)
    equation[limits] = len(unknown) + len(tied) + np.arange(len(limits))
    multiplier[own.kinds == LIMIT] = equation[origin[own.kinds == LIMIT]]
    signs = np.zeros(len(unknown) + len(tied) + len(limits) + 1)
    signs[condition[firsts]], signs[multiplier[firsts]], signs[equation[limits]] = 1, -1, -1
    return variable, equation, condition, multiplier, signs[:-1]


def _slopes(program: Tape, origin: Integers) -> _Terms:
    """The terms of the Jacobian of each sum less its slot: rows, columns, factors, derivatives."""
    (readers, read), factors = program.edges, program.arguments.data
    sums, curved = program.kinds[readers] < PRODUCT, program.kinds[read] >= PRODUCT
    tied, direct = program.slots(STATE, DEFINED), sums & ~curved
    parts = [
        (tied, tied, -np.ones(len(tied)), np.full(len(tied), -1)),
        (readers[direct], read[direct], factors[direct], np.full(direct.sum(), -1)),
    ]
    for side in (0, 1):
        inner = program.arguments[2 * read[curved] + side].tocoo()
        rows, atoms, outer = (own[curved][inner.row] for own in (readers, read, factors))
        parts.append((rows, inner.col, outer * inner.data, 4 * origin[atoms] + side))
    rows, columns, factors, derivatives = map(np.concatenate, zip(*parts, strict=True))
    return rows, columns, factors, derivatives


def _analysed(rows: Integers, columns: Integers, size: int) -> tuple[Integers, Pattern]:
    """QDLDL's minimum-degree order, and the pattern of its factor."""
    every = np.arange(size + 1)  # it takes no empty matrix
    ends = np.append(np.minimum(rows, columns), every), np.append(np.maximum(rows, columns), every)
    numbers = np.append(np.ones(len(rows)), np.full(size + 1, len(rows) + 1.0))
    factor, _, order = qdldl.Solver(sparse.csc_matrix((numbers, ends)), upper=True).factors()
    kept = np.flatnonzero(order != size)
    places = sparse.csc_array(
        (1.0 + np.arange(factor.nnz), factor.indices, factor.indptr), factor.shape
    )
    places = places[kept][:, kept].tocsc().sorted_indices()
    places.data = np.arange(places.nnz, dtype=float)
    by_row = places.tocsr()
    parts = places.indptr, places.indices, by_row.indptr, by_row.indices, by_row.data
    return np.argsort(order[kept]), Pattern(*(part.astype(np.uint32) for part in parts))


@kernel
def assemble(system: System, local: Floats, weights: Floats, numbers: Floats) -> None:
    constants, targets, factors = system.constants, system.targets, system.factors
    derivatives, weighers, flat = system.derivatives, system.weighers, local.ravel()
    for k in range(len(numbers)):
        numbers[k] = constants[k]
    for k in range(len(targets)):
        weight = weights[weighers[k]] if weighers[k] >= 0 else 1.0
        if weight != 0:
            numbers[targets[k]] += factors[k] * flat[derivatives[k]] * weight


@kernel
def factorise(pattern: Pattern, numbers: Floats) -> None:
    """L D U in place, column by column, with no pivoting. U is L' where it is not stored."""
    starts, rows, row_starts, columns, places = pattern
    size, stored = len(starts) - 1, len(rows)
    lower, upper = numbers[size : size + stored], numbers[len(numbers) - stored :]
    work = np.empty(size)
    for j in range(size):
        for side in range(2 if len(numbers) > size + stored else 1):
            own, other = (upper, lower) if side else (lower, upper)
            for entry in range(starts[j], starts[j + 1]):
                work[rows[entry]] = own[entry]
            work[j] = numbers[j]
            for earlier in range(row_starts[j], row_starts[j + 1]):
                k, place = columns[earlier], places[earlier]
                factor = other[place] * numbers[k]
                for entry in range(place, starts[k + 1]):
                    work[rows[entry]] -= factor * own[entry]
            if side == 0:
                numbers[j] = work[j]
            inverse = 1 / numbers[j]
            for entry in range(starts[j], starts[j + 1]):
                own[entry] = work[rows[entry]] * inverse


@kernel
def substitute(pattern: Pattern, numbers: Floats, vector: Floats) -> None:
    """Solve with the factors, in place."""
    starts, rows = pattern.starts, pattern.rows
    size, stored = len(starts) - 1, len(rows)
    lower, upper = numbers[size : size + stored], numbers[len(numbers) - stored :]
    for j in range(size):
        known = vector[j]
        for entry in range(starts[j], starts[j + 1]):
            vector[rows[entry]] -= lower[entry] * known
    for j in range(size - 1, -1, -1):
        total = vector[j] / numbers[j]
        for entry in range(starts[j], starts[j + 1]):
            total -= upper[entry] * vector[rows[entry]]
        vector[j] = total
