"""Capacities, batteries and forced purchases: constraints that one sparse pass can meet."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats

INSIDE = 1e-13  # how far within a limit we aim, so that rounding cannot cross it
_SHORT = 4  # entries of a row


class Packing(NamedTuple):
    """Constraints with constant `slopes` (C, A) that shrinking towards `anchor` can only ease.

    `floors` (C, A) holds the slopes of any constraints on a single action that the anchor may
    break. They move the anchor first, by as much as the state requires.
    """

    anchor: Floats
    slopes: Floats
    floors: Floats | None = None

    def shrunk(self, room: Traced, u: Traced, free: Traced) -> Traced:
        """Scale down the `free` actions of each overfull constraint; the anchor leaves `room`."""
        rows = _entries_by_row(self.slopes.T)[0]
        base: Traced = self.anchor
        if self.floors is not None:
            base = base + (lift := _lift(self.floors, room))
            u = jnp.where(free & ((base - u) * lift > 0), base, u)
        if free is not True:
            base = jnp.where(free, base, u)
        if base is not self.anchor:
            room -= self._loads(base - self.anchor)
        room = jnp.maximum(room, 0) * (1 - INSIDE)
        load = self._loads(u - base)
        over = load > room
        shares = jnp.where(over, room / jnp.where(over, load, 1), 1)[rows]
        factor = jnp.ones_like(u)
        for share, slope in zip(shares, np.take_along_axis(self.slopes, rows, 0), strict=True):
            factor = jnp.where((slope != 0) & (share < factor), share, factor)
        return jnp.where(factor < 1, base + factor * (u - base), u)

    def _loads(self, change: Traced) -> Traced:
        """`slopes @ change`. Picking entries pays only where every row is short."""
        columns, slopes = _entries_by_row(self.slopes)
        if len(columns) > max(_SHORT, len(change) // 16):
            return self.slopes @ change
        return (slopes * change[columns]).sum(axis=0)


def _lift(floors: Floats, room: Traced) -> Traced:
    """The least move of each action that mends its floors."""
    rows, slopes = _entries_by_row(floors.T)
    rates = np.divide(1 + INSIDE, slopes, out=np.zeros_like(slopes), where=slopes != 0)
    needs = jnp.where(room[rows] < 0, room[rows] * rates, 0)
    rise, fall = jnp.max(needs, axis=0), jnp.min(needs, axis=0)
    return jnp.where(rise > 0, rise, fall)


def _entries_by_row(matrix: Floats) -> tuple[np.ndarray, Floats]:
    """The columns and values of each row's nonzero entries, padded with zeros: (D, rows) each."""
    longest = max(np.count_nonzero(matrix, axis=1).max(), 1)
    columns = np.argsort(matrix == 0, axis=1, kind="stable")[:, :longest]
    return columns.T, np.take_along_axis(matrix, columns, axis=1).T


def packing_at(
    margins: Callable[..., Traced], box: Box, span: Floats, anchor: Traced, x: Floats, u: Floats
) -> Packing | None:
    """The packing around this anchor, if the margins have that form at the probes (x, u)."""
    anchor = np.clip(anchor, box.low, box.high)
    if not np.isfinite(anchor).all():
        return None
    at_anchor, at_probes = margins(x, np.broadcast_to(anchor, u.shape)), margins(x, u)
    tight = np.abs(np.nan_to_num(at_anchor)).sum(axis=1).argmin()  # where differences round least
    moved = margins(np.tile(x[tight], (len(span), 1)), anchor + np.diag(span))
    if not all(np.isfinite(values).all() for values in (at_anchor, at_probes, moved)):
        return None
    slopes = (moved - at_anchor[tight]).T / span
    size = np.abs(slopes) @ span + np.abs(at_anchor).max(axis=0)
    linear = np.abs(at_probes - at_anchor - (u - anchor) @ slopes.T) <= 1e-12 * size
    up, down = anchor < box.high, anchor > box.low
    loads = ((slopes > 0) & up | (slopes < 0) & down).any(axis=1)
    eases = ((slopes < 0) & up | (slopes > 0) & down).any(axis=1)
    single, broken = np.count_nonzero(slopes, axis=1) == 1, (at_anchor > INSIDE * size).any(axis=0)
    if not (linear.all() and (single | ~(loads & eases) & ~broken).all()):
        return None
    # A state beyond the probes may break a floor that none of them does.
    floors = slopes * (single & eases)[:, None] if broken.any() else None
    return Packing(anchor, slopes * loads[:, None], floors)
