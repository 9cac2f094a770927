"""Structured games: `python -m benchmarks.structured [PART ...] [--seed N] [--games N]`.

Parts: `safest`, `largest`, `looser`, `known` and `independent` (Nash). Gaps are the oracle's, and
times are of warm calls that build, solve and certify.
The yardstick is `satisficing_yardstick.best_within`.
"""

import argparse
from functools import partial

import numpy as np

import equipoise as eq
from benchmarks.correlated import timed
from benchmarks.parts import parsed
from benchmarks.satisficing_yardstick import best_within
from benchmarks.tables import heading, show
from tests.fixtures import oracle
from tests.fixtures.families import Game, warehouse
from tests.fixtures.structured import attrition, planted, pricing, robots


def reached(game: Game, concept, tolerance: float = 1e-7) -> tuple[eq.FiniteSolution, float]:
    solution, seconds = timed(lambda: eq.solve(eq.FiniteGame(*game), concept, tolerance=tolerance))
    if oracle.gap(game, np.asarray(solution.policy)) > tolerance:
        raise AssertionError("a false certificate")
    return solution, seconds


def beside_yardstick(rows: list[tuple], seeds: range, concept=eq.Correlated) -> None:
    heading("Games", "Tolerance", "Mean share", "Yardstick's", "Worse in", "Seconds", "Yardstick's")
    for family, side, tolerance in rows:
        figures = []
        for game, unsafe in (family(side, seed) for seed in seeds):
            solution, seconds = reached(game, concept(eq.Safety(unsafe)), tolerance)
            theirs = timed(partial(best_within, game, unsafe, tolerance))
            figures.append((solution.objective, seconds, *theirs))
        ours, seconds, theirs, their_seconds = np.transpose(figures)
        shares = f"{ours.mean():.4f}", f"{theirs.mean():.4f}"
        worse = f"{(ours > theirs + 1e-6).sum()} of {len(seeds)}"
        times = f"{seconds.mean():.2f}", f"{their_seconds.mean():.2f}"
        show(f"`{family.__name__}({side})`", f"{tolerance:.0e}", *shares, worse, *times)


def safest(seeds: range) -> None:
    floors = (warehouse, 5), (warehouse, 6), (warehouse, 7), (robots, 3)
    beside_yardstick([(*floor, 1e-7) for floor in floors], seeds)


def largest(seeds: range) -> None:
    beside_yardstick([(warehouse, 8, 1e-7), (warehouse, 10, 1e-7), (robots, 4, 1e-7)], seeds)


def looser(seeds: range) -> None:
    beside_yardstick([(warehouse, 5, 1e-5), (warehouse, 5, 1e-3)], seeds)


def independent(seeds: range) -> None:
    """The yardstick may correlate, so it can reach shares that no Nash equilibrium has."""
    game, unsafe = warehouse(3, 0)
    reached(game, eq.Nash(eq.Safety(unsafe)))  # loads the kernels
    floors = (warehouse, 5), (warehouse, 6), (robots, 3)
    beside_yardstick([(*floor, 1e-7) for floor in floors], seeds, eq.Nash)


def known(seeds: range) -> None:
    heading("Game", "Objective", "Bound", "Seconds")
    rows = [("`pricing`", pricing(), eq.Welfare()), ("`attrition`", attrition(), eq.Egalitarian())]
    for states in 40, 1000, 10_000:
        game, unsafe, _ = planted(states, (3, 3), seeds[0])
        rows.append((f"`planted({states})`", game, eq.Safety(unsafe)))
    for name, game, objective in rows:
        solution, seconds = reached(game, eq.Correlated(objective))
        show(name, f"{solution.objective:.4g}", f"{solution.bound:.4g}", f"{seconds:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=4, help="the games of each row")
    options, parts = parsed(parser, (safest, largest, looser, known, independent))
    game, unsafe = warehouse(3, 0)
    reached(game, eq.Correlated(eq.Safety(unsafe)))  # loads the kernels
    for part in parts:
        part(range(options.seed, options.seed + options.games))


if __name__ == "__main__":
    main()
