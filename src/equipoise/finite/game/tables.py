"""Turn the arrays that users give into flat tables with a row per (state, joint action)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from equipoise.core.arrays import Floats, Integers
from equipoise.core.errors import InputError
from equipoise.core.limits import check_size

# One array with a leading state axis where all states have the same action counts, else a tuple.
ByState = np.ndarray | tuple[np.ndarray, ...]


def as_floats(place: str, given: Any) -> Floats:
    try:
        array = np.asarray(given)
        if array.dtype.kind == "c":
            raise TypeError("complex numbers have no order")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{place} must be a rectangular array of numbers: {error}") from error


def _given_blocks(place: str, given: Any) -> Floats | list[Floats]:
    """One array if every state's block has one shape, else a list of blocks."""
    if isinstance(given, np.ndarray) and given.dtype != object and given.ndim and len(given):
        return as_floats(place, given)
    if isinstance(given, str) or not isinstance(given, Sequence | np.ndarray):
        given = as_floats(place, given) if hasattr(given, "__array__") else np.empty(0)
    if getattr(given, "ndim", 1) == 0 or not len(given):
        raise InputError(f"{place} must be an array or a list, with one entry per state")
    return [as_floats(f"{place}[{state}]", block) for state, block in enumerate(given)]


def reward_table(place: str, given: Any) -> tuple[Floats, Integers]:
    """The (rows, N) table of blocks shaped (N, A1, ..., AN), and the (S, N) action counts."""
    blocks = _given_blocks(place, given)
    players = max(blocks[0].ndim - 1, 1)
    for state, block in enumerate(blocks[:1] if isinstance(blocks, np.ndarray) else blocks):
        if block.ndim != players + 1 or len(block) != players or not block.size:
            raise InputError(
                f"{place}[{state}] has the shape {block.shape}; it must be (N, A1, ..., AN): "
                f"one table per player, each with one axis per player and at least one action"
            )
    if isinstance(blocks, np.ndarray):
        check_size(blocks.size // players, players)
        table = np.array(np.moveaxis(blocks, 1, -1), order="C").reshape(-1, players)
        return table, np.tile(np.array(blocks.shape[2:], np.int64), (len(blocks), 1))
    check_size(sum(block.size for block in blocks) // players, players)
    table = np.concatenate([block.reshape(players, -1).T for block in blocks])
    return np.ascontiguousarray(table), np.array([block.shape[1:] for block in blocks], np.int64)


def stacked(place: str, given: Any, counts: Integers, tail: tuple[int, ...] = ()) -> Floats:
    """The rows of blocks shaped (A1, ..., AN, *tail). It may share memory with `given`."""
    blocks = _given_blocks(place, given)
    if len(blocks) != len(counts):
        raise InputError(f"{place} covers {len(blocks)} states, but the game has {len(counts)}")
    uniform = isinstance(blocks, np.ndarray) and (counts == counts[0]).all()
    for state, block in enumerate(blocks[:1] if uniform else blocks):
        if block.shape != (expected := (*counts[state].tolist(), *tail)):
            raise InputError(f"{place}[{state}] has the shape {block.shape}, not {expected}")
    if isinstance(blocks, np.ndarray):
        return blocks.reshape(-1, *tail)
    return np.concatenate([block.reshape(-1, *tail) for block in blocks])


def by_step(entries: Any, steps: int) -> Any:
    """An array or a tuple with an entry for each state of each step, as `[t][s]`."""
    if isinstance(entries, np.ndarray):
        return entries.reshape(steps, -1, *entries.shape[1:])
    size = len(entries) // steps
    return tuple(entries[first : first + size] for first in range(0, len(entries), size))


def steps_of(policy: Any, horizon: int) -> dict[str, Any]:
    """Each step's policy, by its name in messages."""
    listed = isinstance(policy, Sequence) or getattr(policy, "ndim", 0) > 0
    if not listed or len(policy) != horizon:
        raise InputError(
            f"the game has a horizon of {horizon}, so give the policy as policy[t][s] for each "
            f"step t" + (f"; this one has {len(policy)} entries" if listed else "")
        )
    return {f"policy[{step}]": own for step, own in enumerate(policy)}


def transition_matrix(given: Any, counts: Integers) -> sparse.csr_array:
    """A private copy, with repeated entries summed and 32-bit indices."""
    shape = int(counts.prod(axis=1).sum()), len(counts)
    if not sparse.issparse(given):
        given = stacked("transitions", given, counts, shape[1:])
    elif given.shape != shape:
        raise InputError(
            f"transitions has the shape {given.shape}, not {shape}: "
            f"a row per state and joint action, and a column per next state"
        )
    check_size(shape[0], 1, given.nnz if sparse.issparse(given) else int(np.count_nonzero(given)))
    matrix = sparse.csr_array(given)
    data = as_floats("transitions", matrix.data).copy()
    matrix = sparse.csr_array(
        (data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)), shape=shape
    )
    try:
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"transitions is no valid sparse matrix: {error}") from error
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def blocks(table: np.ndarray, counts: Integers) -> ByState:
    """View a (rows,) table as (A1, ..., AN) per state, or a (rows, K) one as (K, A1, ..., AN)."""
    tail = table.shape[1:]
    if (counts == counts[0]).all():
        whole = table.reshape(len(counts), *counts[0], *tail)
        return np.moveaxis(whole, -1, 1) if tail else whole
    parts = zip(np.split(table, counts.prod(axis=1).cumsum()[:-1]), counts.tolist(), strict=True)
    return tuple(part.T.reshape(*tail, *shape) for part, shape in parts)
