"""Arithmetic on arrays whose entries are sums of a tape's slots, which writes new slots."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from equipoise.continuous.open_loop.tape import DEFINED, POWER, PRODUCT, RAMP, STEP, WIDE, Tape
from equipoise.core.arrays import Floats, Integers
from equipoise.core.errors import InputError

MOST_TERMS = 20_000_000
_ROUNDING = 1e-13


@dataclass(eq=False)
class Sums:
    """An array whose entries, in C order, are `matrix @ slots + level`.

    A comparison keeps its `margin`, which is positive where it holds, and `plain` is the same
    array as an atom may read it.
    """

    matrix: sparse.csr_array
    level: Floats
    shape: tuple[int, ...]
    margin: Sums | None = None
    plain: Sums | None = None

    @property
    def widths(self) -> Integers:
        return np.diff(self.matrix.indptr)


def places(shape: Sequence[int]) -> Integers:
    return np.arange(math.prod(shape)).reshape(shape)


def check_size(terms: float) -> None:
    if terms > MOST_TERMS:
        raise InputError(
            f"a plan for this game has over {MOST_TERMS:,} terms; shorten the horizon, or let "
            f"players meet through sums, such as u.sum(), and not pair by pair"
        )


class Writer:
    """Operands are `Sums` or constant arrays, and broadcast as in NumPy."""

    def __init__(self) -> None:
        self.kinds, self.steps = np.zeros(0, np.int8), np.zeros(0, np.int32)
        self._marks = np.zeros(0, complex)  # equal expressions have equal marks
        self._known: tuple[np.ndarray, Sums] | None = None
        self._blocks: list[tuple[Sums, Sums, Floats]] = []

    def slots(self, kind: int, steps: Any, first: Any, second: Any = 0.0, power: Any = 0.0) -> Sums:
        """New slots with these arguments. With no `steps`, each has its arguments' latest."""
        first = self.sums(first)
        second, count = self.spread(second, first.shape), len(first.level)
        check_size(len(self.kinds) + count)
        if steps is None:
            steps = np.zeros(count, np.int32)
            for own in first, second:
                rows = np.repeat(np.arange(count), own.widths)
                np.maximum.at(steps, rows, self.steps[own.matrix.indices])
        else:
            steps = np.broadcast_to(steps, first.shape).ravel()
        start, a, b = len(self.kinds), self.marks(first), self.marks(second)
        if kind < DEFINED:
            marks = np.random.default_rng(start).uniform(1, 2, 2 * count).view(complex)
        else:
            mixed = np.sin((a + b * math.e + (kind + power / math.pi) * (1 + 1j)).view(float))
            marks = a if kind == DEFINED else mixed.view(complex) + 2 * a / (1 + np.abs(a))
        self.kinds = np.append(self.kinds, np.full(count, kind, np.int8))
        self.steps = np.append(self.steps, steps)
        self._marks = np.append(self._marks, marks)
        frozen = [Sums(own.matrix, own.level, own.shape) for own in (first, second)]
        self._blocks = [*self._blocks, (frozen[0], frozen[1], np.broadcast_to(power, count))]
        entries = np.ones(count), start + np.arange(count), np.arange(count + 1)
        return Sums(sparse.csr_array(entries, (count, start + count)), np.zeros(count), first.shape)

    def marks(self, value: Sums) -> np.ndarray:
        """Two pseudo-random numbers for each entry, as a complex one."""
        return np.asarray(self.sums(value).matrix @ self._marks + value.level * (1 + 3j))

    def identify(self, values: Sums, slots: Sums) -> None:
        """From now on, `shortened` puts these `slots` for curved entries equal to the `values`."""
        marks = self.marks(values)
        if len(curved := np.flatnonzero(self._curved(values) & np.isfinite(marks))):
            order = curved[np.argsort(marks[curved].real)]
            self._known = marks[order], self.take(slots, order)

    def shortened(self, value: Sums) -> Sums:
        """A constraint often computes the next state again. Read as that, it stays sparse."""
        if self._known is None:
            return value
        (known, slots), marks = self._known, self.marks(value)
        rounding = _ROUNDING * np.abs(marks)
        found = np.searchsorted(known.real, marks.real - rounding).clip(max=len(known) - 1)
        if not (same := (np.abs(known[found] - marks) <= rounding) & np.isfinite(marks)).any():
            return value
        return self.choose(
            same.reshape(value.shape), value, self.take(slots, found.reshape(value.shape))
        )

    def define(self, block: int, value: Sums) -> None:
        """Give the slots of an earlier call of `slots` their first argument."""
        self._blocks = list(self._blocks)  # a shallow copy of the writer keeps its own
        self._blocks[block] = value, *self._blocks[block][1:]

    def tape(self) -> Tape:
        both = self.joined([block[side] for side in (0, 1) for block in self._blocks])
        count = len(self.kinds)
        rows, far = places((2, count)).T.ravel(), np.full(count, np.inf)
        powers = np.concatenate([block[2] for block in self._blocks]).astype(float)
        arguments = both.matrix[rows]
        arguments.eliminate_zeros()
        return Tape(self.kinds, powers, arguments, both.level[rows], -far, far, np.arange(count))

    def sums(self, value: Any) -> Sums:
        """Over all slots so far."""
        if not isinstance(value, Sums):
            level = np.asarray(value, float)
            return Sums(sparse.csr_array((level.size, len(self.kinds))), level.ravel(), level.shape)
        if (old := value.matrix).shape[1] != len(self.kinds):
            shape = old.shape[0], len(self.kinds)
            value.matrix = sparse.csr_array((old.data, old.indices, old.indptr), shape)
        return value

    def joined(self, values: Sequence[Any]) -> Sums:
        parts = [self.sums(value) for value in values]
        if len(parts) == 1:
            return parts[0]
        level = np.concatenate([part.level for part in parts])
        return Sums(sparse.vstack([part.matrix for part in parts], "csr"), level, level.shape)

    def take(self, value: Any, chosen: Integers) -> Sums:
        value, flat = self.sums(value), chosen.ravel()
        check_size(len(flat))
        if value.widths.max(initial=0) > WIDE:
            self._narrow(value, np.bincount(flat, minlength=len(value.level)) > 1)
        return Sums(value.matrix[flat], value.level[flat], chosen.shape)

    def spread(self, value: Any, shape: tuple[int, ...]) -> Sums:
        if not isinstance(value, Sums):
            return self.sums(np.broadcast_to(value, shape))
        if value.shape == shape:
            return self.sums(value)
        return self.take(value, np.broadcast_to(places(value.shape), shape))

    def mapped(self, matrix: sparse.csr_array, value: Any, shape: tuple[int, ...]) -> Sums:
        value = self.sums(value)
        self._narrow(value, np.bincount(matrix.indices, minlength=matrix.shape[1]) > 1)
        return Sums(matrix @ value.matrix, matrix @ value.level, shape)

    def choose(self, which: np.ndarray, *cases: Any) -> Sums:
        both = self.joined([self.spread(case, which.shape) for case in cases])
        return self.take(both, places(which.shape) + which.size * which.astype(int))

    def add(self, a: Any, b: Any, factor: float = 1.0) -> Sums:
        """a + factor * b."""
        a, b = self._alike(a, b)
        return Sums(a.matrix + factor * b.matrix, a.level + factor * b.level, a.shape)

    def times(self, a: Any, b: Any) -> Sums:
        a, b = self._alike(a, b)
        both = (a.widths > 0) & (b.widths > 0)
        if not both.any():
            parts = _rescaled(a.matrix, b.level), _rescaled(b.matrix, a.level)
            return Sums(parts[0] + parts[1], a.level * b.level, a.shape)
        if not both.all():
            mask = both.reshape(a.shape)
            linear = self.times(self.choose(mask, a, 0.0), self.choose(mask, b, 0.0))
            chosen = np.flatnonzero(both)
            rest = self.times(self.take(a, chosen), self.take(b, chosen))
            return self.choose(mask, linear, self.take(rest, _ranks(mask)))
        if (a.matrix != b.matrix).nnz == 0 and (a.level == b.level).all():
            return self.atom(POWER, a, 2.0)
        return self.slots(PRODUCT, None, self._plain(a), self._plain(b))

    def atom(self, kind: int, a: Any, power: Any = 0.0) -> Sums:
        a = self.sums(a)
        return self.slots(kind, None, self._plain(a), power=np.broadcast_to(power, a.shape).ravel())

    def maximum(self, a: Any, b: Any, sign: float = 1.0) -> Sums:
        """The minimum, with the sign -1."""
        a, b = self._alike(*((a, b) if isinstance(a, Sums) else (b, a)))
        absent = np.isinf(b.level).reshape(b.shape)  # as in a clip on one side
        b = self.choose(absent, b, a) if absent.any() else b
        lead = self.add(a, b, -1) if sign > 0 else self.add(b, a, -1)
        return self.add(b, self.atom(RAMP, lead), sign)

    def above(self, a: Any, b: Any, strictly: bool = True) -> Sums:
        margin = self.add(a, b, -1)
        if strictly:
            result = self.atom(STEP, margin)
        else:
            result = self.add(1.0, self.atom(STEP, self.times(margin, -1.0)), -1)
        result.margin = margin
        return result

    def select(self, condition: Sums, otherwise: Any, then: Any) -> Sums:
        """A choice between two lines that meet where the condition turns is a kink, and no step."""
        change = self.spread(self.add(then, otherwise, -1), condition.shape)
        if condition.margin is not None:
            slopes = self.marks(change) / self.marks(condition.margin)
            if (np.abs(slopes.imag) <= _ROUNDING * np.abs(slopes)).all():
                ramp = self.atom(RAMP, condition.margin)
                return self.add(otherwise, self.times(ramp, slopes.real.reshape(ramp.shape)))
        return self.add(otherwise, self.times(condition, change))

    def fold(self, combine: Callable[[Sums, Sums], Sums], value: Sums, rows: Integers) -> Sums:
        """Combine the entries `rows` (K, ...) of `value` along the first axis, half with half."""
        value = self.take(value, rows)
        while (count := value.shape[0]) > 1:
            own, half = places(value.shape), count // 2
            pairs = combine(self.take(value, own[:half]), self.take(value, own[half : 2 * half]))
            value = self.joined([pairs, self.take(value, own[2 * half :])])
            value.shape = count - half, *own.shape[1:]
        return Sums(value.matrix, value.level, value.shape[1:])

    def _alike(self, a: Any, b: Any) -> tuple[Sums, Sums]:
        shape = np.broadcast_shapes(*(getattr(own, "shape", ()) for own in (a, b)))
        a, b = self.spread(a, shape), self.spread(b, shape)
        return self.sums(a), b

    def _plain(self, value: Sums) -> Sums:
        if value.plain is None:
            value.plain = self._defined(value, self._curved(value) | (value.widths > WIDE))
        return value.plain

    def _curved(self, value: Sums) -> np.ndarray:
        return np.asarray(self.sums(value).matrix.astype(bool) @ (self.kinds >= PRODUCT))

    def _narrow(self, value: Sums, repeated: np.ndarray) -> None:
        narrow = self._defined(value, repeated & (value.widths > WIDE))
        value.matrix, value.level = narrow.matrix, narrow.level

    def _defined(self, value: Sums, marked: np.ndarray) -> Sums:
        """The same array, in which each marked entry is a slot of its own."""
        if not len(chosen := np.flatnonzero(marked)):
            return value
        new = self.slots(
            DEFINED, None, Sums(value.matrix[chosen], value.level[chosen], chosen.shape)
        )
        rows = np.where(marked, len(marked) + _ranks(marked), np.arange(len(marked)))
        both = self.joined([value, new])
        return Sums(both.matrix[rows], both.level[rows], value.shape)


def _ranks(mask: np.ndarray) -> Integers:
    """Each marked entry's number among the marked."""
    return (np.cumsum(mask) - 1).clip(0).reshape(mask.shape)


def _rescaled(matrix: sparse.csr_array, factors: Floats) -> sparse.csr_array:
    data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
