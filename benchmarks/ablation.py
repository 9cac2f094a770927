"""Leave out each stage of the correlated portfolio: `python -m benchmarks.ablation [STAGE ...]`.

A stage is named by the start of its row; `--columns` and `--games` also make a run shorter.
A cell has the mean loss, which is the objective or minus it; nan if a game was not certified.
A dot stands for the loss of the whole portfolio, within 1% of its distance to the bound.
"""

import argparse
import time
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np

import equipoise as eq
from benchmarks.tables import heading, show
from equipoise.core.verbs import best_candidate
from equipoise.finite.solvers import ties
from equipoise.finite.solvers.correlated import portfolio, selection, threats, tolerances
from equipoise.finite.solvers.correlated.local import aspiration
from tests.fixtures.families import Game, hunt, random_game, warehouse
from tests.fixtures.nash_families import awkward_game
from tests.fixtures.structured import attrition, commons, planted, pricing


def safest(game: Game, unsafe=None, *_, concept=eq.Correlated):
    return game, concept(eq.Safety(unsafe or range(max(1, len(game.rewards) // 5))))


JOBS = {
    "Random, 8": lambda seed: safest(random_game(8, (3, 3), seed)),
    "Random, 60": lambda seed: safest(random_game(60, (3, 3), seed)),
    "Coarse": lambda seed: safest(random_game(40, (3, 3), seed), concept=eq.CoarseCorrelated),
    "Awkward": lambda seed: safest(awkward_game(seed)),
    "Hunt": lambda seed: (hunt(), eq.Correlated(eq.Frequency([3, 5, 6, 7], 0.1 + seed % 4 / 10))),
    "Hunt, limited": lambda seed: (
        hunt(),
        eq.Correlated(eq.Welfare(), [eq.Safety([3, 5, 6, 7]) <= 0.01 * (1 + seed % 4)]),
    ),
    "Planted": lambda seed: safest(*planted(40, (3, 3), seed)),
    "Warehouse": lambda seed: safest(*warehouse(4, seed)),
    "Pricing": lambda seed: (pricing(5 + seed % 3), eq.Correlated(eq.Welfare())),
    "Attrition": lambda seed: (attrition(10 + seed % 9), eq.Correlated(eq.Egalitarian())),
    "Commons, small": lambda seed: (commons(seed), eq.Correlated(eq.Welfare())),
    "Commons, 30": lambda seed: (commons(seed, 30), eq.Correlated(eq.Welfare())),
}


def without(module, name: str):
    return patch.object(module, name, lambda *_, **__: iter(()))


STAGES = {
    "Nothing": nullcontext,
    "Ties": lambda: without(ties, "obeyed_plans"),
    "Satisficing": lambda: without(tolerances, "satisfice"),
    "Choice at fixed values": lambda: without(selection, "hold_values"),
    "Trigger strategies": lambda: without(threats, "threaten"),
    "Sweeps from the plan": lambda: without(selection, "sweep_from"),
    "Sweeps to high welfare": lambda: without(portfolio, "_from_high_welfare"),
    "Steps to the bound": lambda: without(selection, "reach_floor"),
    "Program of the bound": lambda: without(portfolio, "bound_by_incentives"),
    "Descent": lambda: without(selection, "descend_and_finish"),
    "Newton's steps": lambda: without(selection, "_by_newton"),
    "Release": lambda: without(selection, "_by_release"),
    "Aspiration": lambda: without(aspiration, "aspire"),
}


def measured(jobs: list) -> tuple[float, float, float]:
    """The mean loss, bound on it, and seconds."""
    began, figures = time.process_time(), []
    for game, concept in jobs:
        solution = best_candidate(eq.FiniteGame(*game), concept, time_limit=3)
        sign = -1 if concept.objective.maximised else 1
        reached = solution.objective, solution.bound
        figures.append(sign * np.array(reached if solution.certified else (np.nan, np.nan), float))
    return *np.mean(figures, axis=0), (time.process_time() - began) / len(jobs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help="; ".join(STAGES))
    parser.add_argument("--columns", nargs="+", choices=JOBS, default=list(JOBS), metavar="COLUMN")
    parser.add_argument("--games", type=int, default=2, help="the games of each column")
    options = parser.parse_args()
    stages = ["Nothing"] if options.stages else list(STAGES)
    for start in options.stages:
        if not (named := [name for name in STAGES if name.lower().startswith(start.lower())]):
            parser.error(f"no such stage: {start}")
        stages += named
    seeds = range(1000, 1000 + options.games)
    jobs = [list(map(JOBS[column], seeds)) for column in options.columns]
    game, concept = JOBS["Random, 60"](0)
    eq.solve(eq.FiniteGame(*game), concept, time_limit=120)  # loads the kernels
    heading("Left out", *options.columns, "Seconds")
    whole = None
    for name in stages:
        with STAGES[name]():
            losses, bounds, seconds = np.transpose(list(map(measured, jobs)))
        same = np.zeros(len(jobs), bool) if whole is None else abs(losses - whole[0]) <= whole[1]
        whole = whole or (losses, 0.01 * (losses - bounds) + 1e-6)
        cells = ("·" if alike else f"{loss:.3g}" for loss, alike in zip(losses, same, strict=True))
        show(name, *cells, f"{seconds.sum():.1f}")


if __name__ == "__main__":
    main()
