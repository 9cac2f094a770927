"""The offsets and gains of a linear policy, in the user's own states and actions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.continuous.game.clock import Clock
from equipoise.continuous.game.modes import Modes
from equipoise.core.arrays import Floats, frozen


class Feedback(NamedTuple):
    """u = offset + gains @ x, of the shapes (..., A) and (..., A, S).

    The leading axes stand for these `entries` of the inner state, counted from their `firsts`.
    """

    offset: Floats
    gains: Floats
    entries: list[int]
    firsts: list[int]


def feedback_of(offsets: Floats, slopes: Floats, modes: Modes, clock: Clock | None) -> Feedback:
    """From `offsets` (M, A) and `slopes` (M, A, R) in each mode of the inner state."""
    size = len(modes.sizes) - (clock is not None)
    gains = np.zeros((*offsets.shape, len(modes.sizes)))
    gains[..., modes.real] = slopes
    # A mode that stands for all values of an entry gets no axis; a step always gets one.
    entries = [size] * bool(clock and clock.timed) + np.flatnonzero(modes.sizes[:size] > 1).tolist()
    shape = [clock.steps if clock and k == size else int(modes.sizes[k]) for k in entries]
    states = np.tile(modes.low, (*shape, 1))
    for entry, values in zip(entries, np.indices(shape), strict=True):
        states[..., entry] += values
    mode = modes.number(states).astype(int)
    firsts = modes.low[entries].astype(int).tolist()
    return Feedback(frozen(offsets[mode] + 0), frozen(gains[mode][..., :size] + 0), entries, firsts)
