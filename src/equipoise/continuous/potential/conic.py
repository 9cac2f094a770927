"""Conic programs, and the cones that stand for nonlinear terms."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from equipoise.continuous.potential.atoms import Atoms
from equipoise.core.arrays import Floats

EXPONENTIAL = 0.0  # in place of a power cone's exponent


class ConicProgram(NamedTuple):
    """Maximise `offset + unit * gains @ w`, with `matrix @ w + constants` in a product of cones.

    The first `equalities` rows are 0, and the next `inequalities` at least 0. Then come three rows
    (a, b, c) for each of the `exponents` p, with a^p b^(1 - p) >= |c| or, for `EXPONENTIAL`, with
    b exp(a / b) <= c. The rows keep `w` within `low` and `high`.
    """

    offset: float
    unit: float
    gains: Floats
    matrix: sparse.csr_array
    constants: Floats
    equalities: int
    inequalities: int
    exponents: Floats
    low: Floats
    high: Floats


def rows_of(atoms: Atoms, entries: sparse.csr_array, tape: Floats) -> tuple[Any, Any, Floats]:
    """Inequalities and cones, on the tape, that hold each atom's variable on its side."""
    count, first, value = len(atoms.places), atoms.first, entries[atoms.places]
    if atoms.operation in ("min", "max"):
        side = 1 if atoms.operation == "min" else -1
        return side * sparse.vstack([first - value, atoms.second - value]), first[:0], np.zeros(0)

    def times(factors: np.ndarray, rows: sparse.csr_array) -> sparse.csr_array:
        return sparse.diags_array(factors) @ rows

    # Each cone's rows are near 1 at the typical size of its argument.
    one, arguments = entries[np.zeros(count, int)], np.nan_to_num(first @ tape.T)
    size = np.median(np.abs(arguments), axis=1)
    size = np.where(size > 0, size, np.abs(arguments).max(axis=1))
    size = np.where(size > 0, size, 1)
    base, domain, exponents = times(1 / size, first), first[:0], np.full(count, EXPONENTIAL)
    if atoms.operation == "log":
        triple = [value - times(np.log(size), one), one, base]
    elif atoms.operation == "exp":
        triple = [first, one, value]
    else:
        powers = atoms.powers
        value, steep, inverse = times(size**-powers, value), powers > 1, powers < 0
        root = ~steep & ~inverse
        triple = [
            times(1.0 * root, base) + times(1.0 * ~root, value),
            times(1.0 * inverse, base) + times(1.0 * ~inverse, one),
            times(1.0 * root, value) + times(1.0 * steep, base) + times(1.0 * inverse, one),
        ]
        exponents = np.select([root, steep], [powers, 1 / powers], 1 / (1 - powers))
        domain = first[steep & (powers % 1 > 0)]
    order = np.arange(3 * count).reshape(3, count).T.ravel()
    return domain, sparse.vstack(triple, format="csr")[order], exponents
