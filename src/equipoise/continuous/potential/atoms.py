"""The nonlinear terms of a program, and the proof that maximising its first output is convex."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from equipoise.continuous.game.programs import Instruction, Program
from equipoise.core.arrays import Floats


class NotConvex(Exception):
    """The program is not of a form whose curvature can be proved; the message says why."""


class Atoms(NamedTuple):
    """The tape's entries at `places` are `operation` of the rows `first` and `second` times it."""

    operation: str
    places: np.ndarray
    first: sparse.csr_array
    second: sparse.csr_array

    @property
    def powers(self) -> Floats:
        """Each row's second operand if that is constant, else NaN."""
        varies = self.second[:, 1:].count_nonzero(axis=1) > 0
        return np.where(varies, np.nan, self.second[:, [0]].toarray().ravel())

    def only(self, kept: np.ndarray) -> Atoms:
        return Atoms(self.operation, self.places[kept], self.first[kept], self.second[kept])


def atoms_of(program: Program) -> list[Atoms]:
    """One for each instruction, with rows as long as the whole tape."""
    length = program.output.shape[1]
    place = length - sum(step.arguments[0].shape[0] for step in program.instructions)
    atoms = []
    for operation, arguments in program.instructions:
        first, second = (_widened(arguments[k], length) for k in (0, -1))
        atoms.append(Atoms(operation, place + np.arange(first.shape[0]), first, second))
        place += first.shape[0]
    return atoms


def with_squares(program: Program, centre: Floats, units: Floats) -> Program:
    """The same function, with each output's products of affine terms as a sum of squares.

    They are 0 at the `centre` of (x, u). A bend far below the largest, in `units`, is rounding.
    """
    size, output = 1 + len(units), program.output.tolil()
    factors = [(np.zeros(0, int), *[sparse.csr_array((0, size))] * 2, np.zeros(0, bool))]
    for atoms in atoms_of(program):
        square = atoms.operation == "pow"
        if square or atoms.operation == "mul":
            other = atoms.first if square else atoms.second
            affine = (abs(atoms.first) + abs(other))[:, size:].count_nonzero(axis=1) == 0
            kept = affine & (atoms.powers == 2) if square else affine
            pair = atoms.first[kept][:, :size], other[kept][:, :size]
            factors.append((atoms.places[kept], *pair, np.full(kept.sum(), square)))
    places, is_square = (np.concatenate([own[k] for own in factors]) for k in (0, 3))
    first, second = (sparse.vstack([own[k] for own in factors]) for k in (1, 2))
    weights = program.output[:, places].toarray()
    roots, added = [], []
    # Squares alone need no help in a constraint, and keep it sparse.
    mixed = (weights[:, ~is_square] != 0).any(axis=1) | (weights < 0).any(axis=1)
    for row in np.flatnonzero(mixed | (weights > 0).any(axis=1) & (np.arange(len(weights)) == 0)):
        form = (first.T @ sparse.diags_array(weights[row]) @ second).toarray()
        output[[row], places] = 0
        point = np.append(1, centre)
        slopes = (point @ (form + form.T))[1:]
        output[[row], :size] += np.append(point @ form @ point - slopes @ centre, slopes)
        bends, ways = np.linalg.eigh((form + form.T)[1:, 1:] / 2 * np.outer(units, units))
        for k in np.flatnonzero(np.abs(bends) > 1e-12 * np.abs(bends).max()):
            roots.append(np.append(-ways[:, k] / units @ centre, ways[:, k] / units))
            added.append(bends[k] * (np.arange(len(weights)) == row))
    if not roots:
        return Program(program.instructions, output.tocsr())
    squares = Instruction("pow", (sparse.csr_array(roots), sparse.csr_array([[2.0]] * len(roots))))
    whole = sparse.hstack([output, sparse.csr_array(np.transpose(added))], format="csr")
    return Program((*program.instructions, squares), whole)


def convex_atoms(
    program: Program, rising: sparse.csr_array, low: Floats, high: Floats
) -> list[Atoms]:
    """The atoms that the rows `rising` need, if those are provably concave on the box of (x, u).

    Then nothing is gained where a concave atom may fall short of its value, or a convex one exceed
    it. The rules are those of disciplined convex programming.
    """
    every = atoms_of(program)
    signs = _signs(every, np.append(1, low), np.append(1, high), rising.shape[1])
    up, down = _pulled(rising, np.ones(rising.shape[0], bool), np.zeros(rising.shape[0], bool))
    used = []
    for atoms in reversed(every):
        atoms = atoms.only(up[atoms.places] | down[atoms.places])
        if not len(atoms.places):
            continue
        concave, increasing, decreasing = _shape(atoms, *_row_signs(atoms.first, signs))
        if np.where(concave, down[atoms.places], up[atoms.places]).any():
            raise NotConvex(f"a term with {atoms.operation} bends the wrong way")
        for matrix in atoms.first, atoms.second:
            pulls = _pulled(matrix, concave | ~increasing, ~concave & ~decreasing)
            up, down = up | pulls[0], down | pulls[1]
        used.append(atoms)
    return used[::-1]


def _shape(atoms: Atoms, positive: np.ndarray, negative: np.ndarray) -> tuple[np.ndarray, ...]:
    """Whether each atom is concave (else convex), increasing and decreasing."""
    yes, powers = np.ones(len(atoms.places), bool), atoms.powers
    if atoms.operation in ("min", "log", "max", "exp"):
        return yes & (atoms.operation in ("min", "log")), yes, ~yes
    even, fractional = (powers > 0) & (powers % 2 == 0), powers % 1 > 0
    # Other whole powers bend both ways, unless their base keeps its sign.
    whole = positive & ((powers > 1) | (powers < 0))
    if atoms.operation != "pow" or not (even | fractional | whole).all():
        raise NotConvex(f"the curvature of a term with {atoms.operation} is unknown")
    increasing = np.where(even, positive, powers > 0)
    return (powers > 0) & (powers < 1), increasing, np.where(even, negative, powers < 0)


def _pulled(matrix: sparse.csr_array, up: np.ndarray, down: np.ndarray) -> tuple[np.ndarray, ...]:
    """The entries that are wanted large, and small, where these rows are."""
    plus, minus = matrix.maximum(0).T, (-matrix).maximum(0).T
    return plus @ up + minus @ down > 0, plus @ down + minus @ up > 0


def _signs(every: list[Atoms], low: Floats, high: Floats, length: int) -> np.ndarray:
    """(2, length): the entries of the tape that are never negative, and never positive."""
    signs = np.zeros((2, length), bool)
    signs[:, : len(low)] = low >= 0, high <= 0
    for atoms in every:
        first, second = _row_signs(atoms.first, signs), _row_signs(atoms.second, signs)
        if atoms.operation == "max":
            opposite = (atoms.first + atoms.second).count_nonzero(axis=1) == 0
            signs[:, atoms.places] = first[0] | second[0] | opposite, first[1] & second[1]
        elif atoms.operation == "min":
            signs[:, atoms.places] = first[0] & second[0], first[1] | second[1]
        elif atoms.operation in ("exp", "pow"):
            signs[0, atoms.places] = atoms.operation == "exp" or first[0] | (atoms.powers % 2 != 1)
    return signs


def _row_signs(matrix: sparse.csr_array, signs: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(~wrong for wrong in _pulled(matrix.T, ~signs[0], ~signs[1]))


def _widened(matrix: sparse.csr_array, length: int) -> sparse.csr_array:
    return sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), (matrix.shape[0], length))


def has_mean_at_mean(program: Program, random: np.ndarray) -> bool:
    """Whether the outputs are affine in each of the independent entries `random` of the tape."""
    feels = np.zeros((program.output.shape[1], len(random)), bool)
    feels[random, np.arange(len(random))] = True
    biased = np.zeros(len(feels), bool)
    for atoms in atoms_of(program):
        first, second = abs(atoms.first) @ feels > 0, abs(atoms.second) @ feels > 0
        feels[atoms.places] = first | second
        bent = {"mul": first & second, "div": second}.get(atoms.operation, first | second)
        inherited = (abs(atoms.first) + abs(atoms.second)) @ biased > 0
        biased[atoms.places] = bent.any(axis=1) | inherited
    return not (abs(program.output) @ biased).any()
