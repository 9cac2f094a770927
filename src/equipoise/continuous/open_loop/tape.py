"""A whole horizon of play as one list of scalar slots, each a function of earlier ones.

An *atom* is a nonlinear function of affine arguments that hold no atom. Every other slot is an
input, or a sum of atoms and variables. So the derivatives of all sums are as sparse as the game.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from equipoise.core.arrays import Floats, Integers

# Inputs, and sums. A solver may part a STATE from its sum for a while, but never a DEFINED slot.
# A LIMIT is at most 0 where play is feasible, and a COST is a player's discounted loss.
GIVEN, ACTION, STATE, DEFINED, LIMIT, COST = range(6)
# Atoms. Only a PRODUCT has two arguments. RAMP is max(a, 0), and STEP is 1 where a > 0.
PRODUCT, POWER, EXP, LOG, SOFTPLUS, RAMP, STEP, SIN, TANH, ATAN, ASIN, ERF, FLOOR = range(6, 19)
WIDE = 8  # a sum of more terms gets a slot before it is used twice, which keeps its rank low


class Code(NamedTuple):
    """What kernels need of a `Tape`."""

    kinds: np.ndarray
    powers: Floats
    starts: np.ndarray
    columns: np.ndarray
    factors: Floats
    levels: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Tape:
    """Slot k has the two arguments `arguments[2k : 2k + 2] @ values + levels[2k : 2k + 2]`.

    Attributes:
        low, high: The limits of actions, and of states, whose LIMIT slots enforce them.
        origin: Each slot's number on the tape that this one was made from.
    """

    kinds: np.ndarray
    powers: Floats
    arguments: sparse.csr_array
    levels: Floats
    low: Floats
    high: Floats
    origin: Integers

    def __len__(self) -> int:
        return len(self.kinds)

    def slots(self, *kinds: int) -> Integers:
        return np.flatnonzero(np.isin(self.kinds, kinds))

    @cached_property
    def code(self) -> Code:
        matrix = self.arguments
        pattern = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32)
        return Code(
            self.kinds, self.powers, *pattern, matrix.data, self.levels, self.low, self.high
        )

    @cached_property
    def edges(self) -> tuple[Integers, Integers]:
        """For each stored entry of `arguments`: the slot that reads, and the slot that is read."""
        rows = np.repeat(np.arange(2 * len(self)), np.diff(self.arguments.indptr))
        return rows // 2, self.arguments.indices.astype(int)

    @cached_property
    def moving(self) -> np.ndarray:
        """Which slots depend on an action."""
        return _reached(*self.edges[::-1], self.kinds == ACTION)

    @cached_property
    def bent(self) -> np.ndarray:
        """Which slots have an atom among their terms that depends on an action."""
        readers, read = self.edges
        curved = (self.kinds[read] >= PRODUCT) & self.moving[read]
        return np.bincount(readers[curved], minlength=len(self)) > 0

    @property
    def linear(self) -> bool:
        """Whether atoms move nothing but costs."""
        return not (self.bent & (self.kinds != COST)).any()

    def with_levels(self, levels: Floats) -> Tape:
        """The same slots with other constants. What is known of their structure is kept."""
        other = replace(self, levels=levels)
        vars(other).update(code=self.code._replace(levels=levels), moving=self.moving)
        return other

    def only(self, kept: Integers) -> Tape:
        """These slots, in this order. Terms that read any other are left out."""
        rows = sides(kept)
        arguments = self.arguments[rows][:, kept]
        fields = self.levels[rows], self.low[kept], self.high[kept], self.origin[kept]
        return Tape(self.kinds[kept], self.powers[kept], arguments, *fields)

    def section(self, start: int, end: int) -> Tape:
        """Successive slots that read no others, in a time that does not grow with the rest."""
        rows, own = self.arguments[2 * start : 2 * end], slice(start, end)
        shape = rows.shape[0], end - start
        arguments = sparse.csr_array((rows.data, rows.indices - start, rows.indptr), shape)
        fields = self.levels[2 * start : 2 * end], self.low[own], self.high[own], self.origin[own]
        return Tape(self.kinds[own], self.powers[own], arguments, *fields)

    def pruned(self) -> Tape:
        """Without the slots, inputs aside, on which no limit or cost depends."""
        needed = _reached(*self.edges, np.isin(self.kinds, (LIMIT, COST)))
        return self.only(np.flatnonzero(needed | (self.kinds <= ACTION)))

    def without(self, sums: np.ndarray) -> Tape:
        """The same program, with the terms of the marked sums put in their place."""
        gone, first = sparse.diags_array(1.0 * sums), self.arguments[::2]
        kept = np.flatnonzero(~sums)
        pending = sparse.diags_array(np.repeat(1.0 * ~sums, 2)) @ self.arguments
        parts, levels = [pending.tocoo()], self.levels.copy()
        while (pending := pending @ gone).nnz:
            levels += pending @ self.levels[::2]
            parts.append((pending := pending @ first).tocoo())
        data, rows, columns = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("data", "row", "col")
        )
        arguments = sparse.csr_array((data, (rows, columns)), self.arguments.shape)
        return replace(self, arguments=arguments, levels=levels).only(kept)

    def between_steps(self, values: Floats) -> Tape:
        """The smooth piece on which `values` lie: each step is a LIMIT that keeps its side."""
        steps = (self.kinds == STEP) & self.moving
        levels = self.levels + self.arguments @ np.where(steps, values, 0)
        signs = np.repeat(np.where(steps & (values > 0), -1.0, 1.0), 2)
        arguments = sparse.diags_array(signs) @ self.arguments @ sparse.diags_array(1.0 * ~steps)
        (arguments := arguments.tocsr()).eliminate_zeros()
        kinds = np.where(steps, np.int8(LIMIT), self.kinds)
        return replace(self, kinds=kinds, arguments=arguments, levels=signs * levels)

    def scaled(self, units: Floats) -> Tape:
        """With each value in its unit. Among atoms, only a RAMP may have another than 1."""
        rows = np.repeat(1 / units, 2)
        arguments = (
            sparse.diags_array(rows)
            @ self.arguments
            @ sparse.diags_array(np.where(self.kinds == STEP, 1, units))
        )  # a STEP's unit is its argument's alone
        low, high, levels = self.low / units, self.high / units, rows * self.levels
        return replace(self, arguments=arguments.tocsr(), levels=levels, low=low, high=high)

    def least_arguments(self, sign: float = 1) -> Floats:
        """The least that `sign` times each first argument can be, within the slots' limits."""
        first = sign * self.arguments[::2]
        rising, falling = first.maximum(0), first.minimum(0)
        return np.asarray(rising @ self.low + falling @ self.high + sign * self.levels[::2])


def sides(slots: Integers) -> Integers:
    """The rows of both arguments of each slot."""
    return (2 * slots[:, None] + np.arange(2)).ravel()


def _reached(tails: Integers, heads: Integers, sources: np.ndarray) -> np.ndarray:
    count, starts = len(sources), np.flatnonzero(sources)
    ends = np.append(tails, np.full(len(starts), count)), np.append(heads, starts)
    graph = sparse.csr_array((np.ones(len(ends[0])), ends), (count + 1, count + 1))
    reached = np.zeros(count + 1, bool)
    reached[breadth_first_order(graph, count, return_predecessors=False)] = True
    return reached[:-1]
