"""Leave out each stage of the correlated portfolio: `python -m benchmarks.ablation [GAMES]`.

A cell has the mean loss, which is the objective or minus it; the processor seconds sum a row.
A dot stands for the loss of the whole portfolio, within 1% of its distance to the bound.
"""

import sys
import time
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np

import equipoise as eq
from benchmarks.tables import heading, show
from equipoise.finite.solvers.correlated import conventions, portfolio, selection, threats
from tests.fixtures.families import Game, hunt, random_game, warehouse
from tests.fixtures.nash_families import awkward_game
from tests.fixtures.structured import attrition, planted, pricing


def safest(game: Game, unsafe=None, *_, concept=eq.Correlated):
    return game, concept(eq.Safety(unsafe or range(max(1, len(game.rewards) // 5))))


JOBS = {
    "Random, 8": lambda seed: safest(random_game(8, (3, 3), seed)),
    "Random, 100": lambda seed: safest(random_game(100, (3, 3), seed)),
    "Coarse": lambda seed: safest(random_game(40, (3, 3), seed), concept=eq.CoarseCorrelated),
    "Awkward": lambda seed: safest(awkward_game(seed)),
    "Hunt": lambda seed: (hunt(), eq.Correlated(eq.Frequency([3, 5, 6, 7], 0.1 + seed % 4 / 10))),
    "Planted": lambda seed: safest(*planted(40, (3, 3), seed)),
    "Warehouse": lambda seed: safest(*warehouse(4, seed)),
    "Pricing": lambda seed: (pricing(5 + seed % 3), eq.Correlated(eq.Welfare())),
    "Attrition": lambda seed: (attrition(10 + seed % 9), eq.Correlated(eq.Egalitarian())),
}


def without(module, name: str):
    return patch.object(module, name, lambda *_, **__: iter(()))


STAGES = {
    "Nothing": nullcontext,
    "Planner's policy": lambda: without(selection, "follow_plan"),
    "Satisficing": lambda: without(conventions, "satisfice"),
    "Choice at fixed values": lambda: without(selection, "hold_values"),
    "Trigger strategies": lambda: without(threats, "threaten"),
    "Steps to the bound": lambda: without(selection, "reach_floor"),
    "Program of the bound": lambda: without(portfolio, "bound_by_incentives"),
    "Descent": lambda: without(selection, "descend_and_finish"),
    "Newton's steps": lambda: without(selection, "_by_newton"),
    "Freeing": lambda: patch.object(selection, "_freed", lambda s, p, n: p),
    "Release": lambda: without(selection, "_by_release"),
}


def measured(jobs: list) -> tuple[float, float, float]:
    """The mean loss, bound on it, and seconds."""
    began, figures = time.process_time(), []
    for game, concept in jobs:
        solution = eq.solve(eq.FiniteGame(*game), concept, time_limit=5)
        sign = -1 if concept.objective.maximised else 1
        figures.append((sign * solution.objective, sign * solution.bound))
    return *np.mean(figures, axis=0), (time.process_time() - began) / len(jobs)


def main() -> None:
    seeds = range(1000, 1000 + (int(sys.argv[1]) if len(sys.argv) > 1 else 3))
    jobs = [list(map(job, seeds)) for job in JOBS.values()]
    measured(jobs[1][:1])  # loads the kernels
    heading("Left out", *JOBS, "Seconds")
    whole = None
    for name, leave_out in STAGES.items():
        with leave_out():
            losses, bounds, seconds = np.transpose(list(map(measured, jobs)))
        same = np.zeros(len(jobs), bool) if whole is None else abs(losses - whole[0]) <= whole[1]
        whole = whole or (losses, 0.01 * (losses - bounds) + 1e-6)
        cells = ("·" if alike else f"{loss:.3g}" for loss, alike in zip(losses, same, strict=True))
        show(name, *cells, f"{seconds.sum():.1f}")


if __name__ == "__main__":
    main()
