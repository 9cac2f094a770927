"""Sweeps for small shocks, under which a plain logit response circles round the equilibrium.

Each state takes an implicit Euler step towards the response in its one-shot game, which damps the
circling, and the values follow. A state whose step turns back takes shorter ones for a while.
Rewards are in units of the shocks. A sweep takes time linear in the number of states.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite.solvers.layout import Layout
from equipoise.finite.solvers.nash.newton import Linearisation
from equipoise.finite.solvers.nash.symmetry import Symmetry


class LogitSweepSettings(NamedTuple):
    pace: float = 0.5  # of the values
    inertia: tuple[float, float, float] = 0.1, 2.0, 30.0  # 1 / the time step: least, first, most
    easing: float = 0.9  # of the inertia, after a step that goes on


LOGIT_SWEEPS = LogitSweepSettings()


def logit_sweeps(
    layout: Layout,
    strategies: Floats,
    values: Floats,
    symmetry: Symmetry | None,
    settings: LogitSweepSettings = LOGIT_SWEEPS,
) -> Iterator[tuple[Floats, float]]:
    """Without end: the strategies, and about how far a chance or a value is from its response."""
    (least, first, most), firsts = settings.inertia, layout.slots[:-1]
    system, sizes = Linearisation(layout, coupled=False), np.diff(layout.slots)
    logarithms, inertia = np.log(strategies.clip(1e-300)), np.full(len(sizes), first)
    previous = np.zeros_like(strategies)
    while True:
        system.at(strategies, values, strategies, 1 + np.repeat(inertia, sizes))
        errors = system.action_errors - logarithms
        earned = layout.reduced(np.add, strategies * errors)
        errors -= layout.by_slot(earned)
        leads = np.exp((logarithms + errors).clip(None, 0)) - strategies
        yield strategies, float(max(np.abs(leads).max(), np.abs(earned).max()))
        # Where play never ends, a change that all states share is known to repeat for ever.
        shared = earned.mean(axis=0) * (not layout.can_end)
        lasting = 0.0 if layout.can_end else shared / (1 - layout.discounts)
        values = values + (settings.pace * (earned - shared) + lasting).T
        step = system.solve_apart(errors)
        if symmetry is not None:
            step, values = step[symmetry.slots], symmetry.tied(values)
        back = np.add.reduceat(strategies * previous * (step + 0.1 * previous), firsts) < 0
        inertia = np.where(back, 2 * inertia + 0.5, settings.easing * inertia).clip(least, most)
        # A rare action may move far, as long as it stays rare.
        reach = np.maximum(2 * np.abs(step) * np.sqrt(strategies), step + logarithms / 2)
        logarithms = logarithms + step / np.repeat(
            np.maximum.reduceat(reach, firsts).clip(1), sizes
        )
        logarithms -= layout.by_slot(layout.reduced(np.maximum, logarithms))
        logarithms -= layout.by_slot(np.log(layout.reduced(np.add, np.exp(logarithms))))
        strategies, previous = np.exp(logarithms), step
