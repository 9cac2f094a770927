"""The order in which methods are tried."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from equipoise.arrays import Floats
from equipoise.games.finite import FiniteGame
from equipoise.progress import Budget
from equipoise.solvers.finite.nash.layout import joint_policy, lay_out, normalised
from equipoise.solvers.finite.nash.path import follow_path


def nash_candidates(
    game: FiniteGame, tolerance: float, rng: np.random.Generator, budget: Budget
) -> Iterator[tuple[str, Floats]]:
    """Methods' names and their joint policies, cheapest first, until the budget is spent."""
    layout = lay_out(game)
    while True:
        strategies = prior = normalised(layout, rng.uniform(0.2, 1, layout.slots[-1]))
        for barrier, point in follow_path(layout, prior):
            strategies = point.strategies
            if barrier < 1e-4 * tolerance or budget.spent:
                break
        yield "barrier homotopy", joint_policy(layout, normalised(layout, strategies))
        if budget.spent:
            return
