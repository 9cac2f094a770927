"""Logit equilibria of one-shot games, one to a state, with rewards in units of the shocks."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, Integers, frozen
from equipoise.finite.solvers.layout import Layout
from equipoise.finite.solvers.nash.logit_sweeps import LogitSweepSettings, logit_sweeps
from equipoise.finite.solvers.nash.stage import advantages, paying
from equipoise.finite.solvers.nash.symmetry import Symmetry


class OneShotLogitSettings(NamedTuple):
    rounds: tuple[int, ...] = 6, 12, 60  # of steps; each is for the states that still move
    settled: float = 1e-11
    tiny: float = 1e-8  # a chance that is taken from the response
    newton: LogitSweepSettings = LogitSweepSettings(1.0, (1e-9, 0.01, 30.0), 0.1)


ONE_SHOT_LOGIT = OneShotLogitSettings()


def one_shot_logit(
    layout: Layout, strategies: Floats, states: Integers, symmetry: Symmetry | None
) -> Floats:
    """Implicit steps from these strategies, which are Newton's until they turn back."""
    settings, strategies = ONE_SHOT_LOGIT, strategies.copy()
    moving = np.isin(np.arange(len(layout.bounds)), states)
    for length in settings.rounds:
        part, slots = _only(layout, moving), np.repeat(moving, np.diff(layout.slots))
        own, tied = _answered(part, strategies[slots])[0], symmetry if moving.all() else None
        with np.errstate(all="ignore"):
            run = logit_sweeps(part, own, part.zero_values(), tied, settings.newton)
            for own, distance in itertools.islice(run, length):  # noqa: B007
                if not distance > settings.settled:
                    break
            strategies[slots], distances = _answered(part, own)
        moving[moving] = distances > settings.settled
        if not moving.any():
            break
    return strategies


def annealed(layout: Layout, states: Integers, growth: float) -> Floats:
    """From uniform play, by way of shocks that shrink by `growth` from each player's own range."""
    ranges = -np.minimum.reduceat(layout.rewards, layout.offsets[:-1]).clip(None, -1)
    strategies, reach = layout.normalised(np.ones(layout.slots[-1])), 1.0
    while reach < ranges[states].max() * growth:
        parts = np.repeat((reach / ranges).clip(None, 1), np.diff(layout.offsets), axis=0)
        strategies = one_shot_logit(
            paying(layout, layout.rewards * parts), strategies, states, None
        )
        reach *= growth
    return strategies


def _answered(layout: Layout, strategies: Floats) -> tuple[Floats, Floats]:
    """With the tiny chances, which no step gets right, from the response; and how far that is."""
    earned, tiny = advantages(layout, strategies, layout.zero_values()), ONE_SHOT_LOGIT.tiny
    replies = layout.normalised(np.exp(earned - layout.by_slot(layout.reduced(np.maximum, earned))))
    distances = np.maximum.reduceat(np.abs(replies - strategies), layout.slots[:-1])
    return layout.normalised(np.where(replies < tiny, replies, strategies.clip(tiny))), distances


def _only(layout: Layout, states: np.ndarray) -> Layout:
    """The layout of the marked states. It must have no transitions."""
    widths, sizes = np.diff(layout.offsets), np.diff(layout.slots)
    rows = np.repeat(states, widths)
    parts = {name: getattr(layout, name)[rows] for name in ("rewards", "actions", "choices")}
    parts |= {name: getattr(layout, name)[states] for name in ("counts", "strides", "bounds")}
    parts["offsets"], parts["slots"] = (np.append(0, n[states].cumsum()) for n in (widths, sizes))
    return layout._replace(**{name: frozen(part) for name, part in parts.items()})
