"""Finite games: `python -m benchmarks.correlated [PART ...] [--seed N] [--games SHARE]`.

Parts: `papers`, `certifier`, `small`, `large` and `awkward`. Every gap is the oracle's, every time
is of a warm call that builds, solves and certifies the game, and the yardstick is 250 rounds of
DBCPI. Each row runs in a fresh process, whose peak memory it reports.
"""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import equipoise as eq
from benchmarks.parts import parsed
from benchmarks.tables import heading, show
from benchmarks.yardstick import dbcpi
from tests.fixtures import families, oracle
from tests.fixtures.families import Game
from tests.fixtures.nash_families import awkward_game

TOLERANCE = 1e-7
Family = Callable[[int], tuple[Game, list[int]]]


def random_family(states: int, actions: tuple[int, ...], seed: int) -> tuple[Game, list[int]]:
    return families.random_game(states, actions, seed), list(range(states // 5))


def awkward_family(seed: int) -> tuple[Game, list[int]]:
    game = awkward_game(seed)
    return game, list(range(max(1, len(game.rewards) // 5)))


def timed(work: Callable):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def solved(game: Game, objective) -> eq.FiniteSolution:
    try:
        return eq.solve(eq.FiniteGame(*game), eq.Correlated(objective), time_limit=300)
    except eq.NotCertified as failure:
        return failure.solution


def ours(family: Family, seeds: range) -> tuple[int, int, list[float], list[float], float]:
    """Certified, falsely certified, the objectives, the seconds, and the peak megabytes."""
    game, unsafe = random_family(60, (3, 3), 0)
    solved(game, eq.Safety(unsafe))
    right = wrong = 0
    objectives, seconds = [], []
    for game, unsafe in map(family, seeds):
        solution, spent = timed(partial(solved, game, eq.Safety(unsafe)))
        holds = oracle.gap(game, np.asarray(solution.policy)) <= TOLERANCE
        right += solution.certified and holds
        wrong += solution.certified and not holds
        objectives.append(solution.objective)
        seconds.append(spent)
    return (
        right,
        wrong,
        objectives,
        seconds,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    )


def row(name: str, family: Family, seeds: range, rounds: int = 0, compared: int = 1) -> None:
    """The yardstick runs `rounds` rounds on the first `compared` games, and is extrapolated."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        right, wrong, objectives, seconds, megabytes = process.submit(ours, family, seeds).result()
    speed = quality = ""
    if rounds:
        games = list(map(family, seeds[:compared]))
        runs = [timed(partial(dbcpi, game, unsafe, rounds)) for game, unsafe in games]
        speed = f"{np.mean([spent for _, spent in runs]) * 250 / rounds / np.mean(seconds):,.1f}x"
        shares = [
            oracle.visitation(game, policy)[unsafe].sum()
            for (game, unsafe), (policy, _) in zip(games, runs, strict=True)
        ]
        quality = f"{np.mean(objectives[:compared]) / np.mean(shares):.2f}" if rounds == 250 else ""
    counts = f"{right} of {len(seeds)}", wrong
    times = f"{np.mean(seconds):.2f}", f"{max(seconds):.2f}"
    show(name, *counts, f"{np.mean(objectives):.3f}", quality, *times, speed, f"{megabytes:.0f}")


def table() -> None:
    heading(
        "Games", "Certified", "Falsely", "Mean objective", "Of the yardstick's",
        "Mean seconds", "Most seconds", "Times its speed", "Peak MB",
    )  # fmt: skip


def small(seeds: Callable[[int], range]) -> None:
    table()
    for actions in (3, 3), (2, 2, 2), (2, 4):
        family = partial(random_family, 40, actions)
        row(f"40 states, {actions}", family, seeds(100), 250, len(seeds(20)))
    row("200 states", partial(random_family, 200, (3, 3)), seeds(20), 10, 3)


def large(seeds: Callable[[int], range]) -> None:
    table()
    row("warehouse(6)", partial(families.warehouse, 6), seeds(20), 3)
    row("1,000 states", partial(random_family, 1000, (3, 3)), seeds(10), 3)
    row("10,000 states", partial(random_family, 10_000, (3, 3)), seeds(3))
    row("warehouse(10)", partial(families.warehouse, 10), seeds(3))


def awkward(seeds: Callable[[int], range]) -> None:
    table()
    row("Awkward, up to 40 states", awkward_family, seeds(200))


def papers(_seeds: Callable[[int], range]) -> None:
    heading(
        "Game", "Tasks at their bound", "Most milliseconds", "Least times the yardstick's speed"
    )
    for build, marked, sets, shares in [
        (families.fair_gamble, [3], ([1], [2]), (0.1, 0.6)),
        (families.hunt, [3, 5, 6, 7], ([4, 5, 6, 7], [2, 3, 6, 7]), (0.1, 0.3)),
        (families.collect_and_explore, [3], ([3], [1, 2]), (0.1,)),
    ]:
        game = build()
        tasks = [eq.Safety(marked), eq.Fairness(*sets), *(eq.Frequency(marked, s) for s in shares)]
        optimal = sum(solved(game, task).optimal for task in tasks)
        slowest = max(min(timed(partial(solved, game, t))[1] for _ in range(5)) for t in tasks)
        ratio = timed(partial(dbcpi, game, marked))[1] / slowest
        show(build.__name__, f"{optimal} of {len(tasks)}", f"{1e3 * slowest:.1f}", f"{ratio:.0f}x")


def certifier(seeds: Callable[[int], range]) -> None:
    heading("Policy on warehouse(10)", "Concept", "Seconds", "Times the oracle's speed")
    arrays = families.warehouse(10, seeds(1)[0])[0]
    game = eq.FiniteGame(*arrays)
    equilibrium = eq.solve(game, eq.Correlated()).policy
    for name, policy in ("uniform", np.full(equilibrium.shape, 0.04)), ("equilibrium", equilibrium):
        for concept in eq.Correlated(), eq.CoarseCorrelated():
            seconds = timed(partial(eq.certify, game, policy, concept))[1]
            theirs = timed(partial(oracle.gap, arrays, policy, coarse=concept.name == "coarse"))[1]
            show(name, concept.name, f"{seconds:.3f}", f"{theirs / seconds:.0f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=float, default=1.0, help="the share of the games to run")
    options, parts = parsed(parser, (papers, certifier, small, large, awkward))

    def seeds(count: int) -> range:
        return range(options.seed, options.seed + max(1, round(count * options.games)))

    for part in parts:
        part(seeds)


if __name__ == "__main__":
    main()
