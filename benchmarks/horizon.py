"""Finite games with a horizon: `python -m benchmarks.horizon [--states N]`.

Times are of warm calls that solve and certify. The baseline is the same game with a clock in its
state and the discount 1, which is how such a game has to be written without `horizon`.
"""

import argparse
import time

import numpy as np

import equipoise as eq
from benchmarks.tables import heading, show
from tests.fixtures.families import random_game
from tests.fixtures.timed import with_a_clock, with_horizon


def timed(game: eq.FiniteGame, concept: object) -> tuple[eq.FiniteSolution, float]:
    began = time.perf_counter()
    return eq.solve(game, concept), time.perf_counter() - began


def both_forms(states: int, steps: int) -> tuple[eq.FiniteGame, eq.FiniteGame]:
    arrays = random_game(states, (3, 3), 0, discount=1.0)
    terminal = np.random.default_rng(0).random((states, 2))
    clocked = eq.FiniteGame(*with_a_clock(arrays, steps, terminal))
    return with_horizon(arrays, steps, terminal), clocked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, default=10_000)
    states = parser.parse_args().states
    concepts = eq.Nash(), eq.Correlated(), eq.Logit(0.3)
    heading(f"{states // 50:,} states, 25 steps", "Seconds", "With a clock", "Ratio")
    for concept in (*concepts, eq.Correlated(eq.Welfare())):
        for game in both_forms(10, 3):
            timed(game, concept)
        (ours, seconds), (theirs, baseline) = (
            timed(game, concept) for game in both_forms(states // 50, 25)
        )
        reached = f", {ours.objective:.2f} for {theirs.objective:.2f}" if ours.objective else ""
        name = concept.name + f", welfare{reached}" * bool(reached)
        show(name, f"{seconds:.2f}", f"{baseline:.2f}", f"{baseline / seconds:.1f}")
    arrays, horizons = random_game(states, (3, 3), 0, discount=1.0), (25, 50, 100)
    heading(f"{states:,} states", *(f"{steps} steps" for steps in horizons), "Largest gap")
    for concept in concepts:
        runs = (timed(with_horizon(arrays, steps), concept) for steps in horizons)
        gaps, times = zip(*((own.certificate.gap, seconds) for own, seconds in runs), strict=True)
        show(concept.name, *(f"{seconds:.1f}" for seconds in times), f"{max(gaps):.0e}")


if __name__ == "__main__":
    main()
