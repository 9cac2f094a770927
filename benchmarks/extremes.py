"""Ordinary games beside the same with an extreme number in them: `python -m benchmarks.extremes`.

Each cell has the mean seconds of processor time and, with an objective, its mean.
"""

import sys
import time
from functools import partial

import numpy as np

import equipoise as eq
from benchmarks.tables import heading, show
from tests.fixtures.extremes import VARIANTS
from tests.fixtures.families import Game, random_game, warehouse

JOBS = {
    "Welfare, 40 states": (partial(random_game, 40, (3, 3)), eq.Correlated(eq.Welfare())),
    "Safety, 40 states": (partial(random_game, 40, (3, 3)), eq.Correlated(eq.Safety(range(8)))),
    "Coarse, 40 states": (partial(random_game, 40, (3, 3)), eq.CoarseCorrelated(eq.Welfare())),
    "Correlated, 1,000 states": (partial(random_game, 1000, (3, 3)), eq.Correlated()),
    "Correlated, warehouse(5)": (lambda seed: warehouse(5, seed)[0], eq.Correlated()),
    "Nash, 100 states": (partial(random_game, 100, (3, 3)), eq.Nash()),
    "Zero-sum, 1,000 states": (partial(random_game, 1000, (4, 4), zero_sum=True), eq.Nash()),
    "One player, 2,000 states": (partial(random_game, 2000, (6,)), eq.Nash()),
}


def cell(games: list[Game], concept: eq.Correlated | eq.CoarseCorrelated | eq.Nash) -> str:
    began, solutions = time.process_time(), []
    for game in games:
        try:
            solutions.append(eq.solve(eq.FiniteGame(*game), concept, time_limit=10))
        except eq.NotCertified:
            return "not solved"
    text = f"{(time.process_time() - began) / len(games):.2f} s"
    if solutions[0].objective is not None:
        # Only the states of the plain game count, so that all variants compare.
        if concept.objective.maximised:
            figures = [own.values[:40].sum(axis=1).mean() for own in solutions]
        else:
            figures = [own.visitation[:8].sum() / own.visitation[:40].sum() for own in solutions]
        text += f", {np.mean(figures):.3g}"
    return text


def main() -> None:
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
    heading("Job", *VARIANTS)
    for name, (family, concept) in JOBS.items():
        cell([family(0)], concept)  # loads the kernels
        games = list(map(family, seeds))
        show(name, *(cell(list(map(variant, games)), concept) for variant in VARIANTS.values()))


if __name__ == "__main__":
    main()
