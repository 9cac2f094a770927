"""Constrained, logit and extreme equilibria: `python -m benchmarks.nash_variants [PART ...]`.

Times are of warm calls that solve and certify. `extreme` is timed against pygambit, if it is there.
"""

import argparse
import importlib.util
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

import equipoise as eq
from benchmarks.tables import heading, show
from tests.fixtures import oracle
from tests.fixtures.families import random_game
from tests.fixtures.nash_families import Entry, constrained, constrained_optimum


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        try:
            result = work()
        except eq.NotCertified:
            result = None
        seconds.append(time.perf_counter() - began)
    return result, min(seconds)


def constraints(options: argparse.Namespace) -> None:
    heading("10 to 100 states", "Certified", "Largest gap", "Median seconds", "Most seconds")
    families = {
        "One player (4)": ((4,), False),
        "Common interest (3, 3)": ((3, 3), True),
        "General-sum (3, 3)": ((3, 3), False),
        "General-sum (2, 2, 2)": ((2, 2, 2), False),
    }
    for name, (actions, common) in families.items():
        gaps, times = [], []
        sizes = np.linspace(10, 100, options.games).astype(int).tolist()
        for seed, (states, count) in enumerate(zip(sizes, cycle([1, 2, 3])), options.seed):
            game, costs, levels = constrained(states, actions, seed, common=common, count=count)
            limits = [eq.Cost(own) <= level for own, level in zip(costs, levels, strict=True)]
            asked = eq.FiniteGame(*game), eq.Nash(constraints=limits)
            solution, seconds = timed(partial(eq.solve, *asked, time_limit=options.time_limit))
            times.append(seconds)
            if solution is not None:
                values = game.initial @ oracle.values(game, solution.policy)
                best = partial(constrained_optimum, game, solution.policy)
                gains = [best(i, costs, levels + 1e-7) - own for i, own in enumerate(values)]
                gaps.append(max(gains) * (1 - game.discount))
        figures = f"{max(gaps, default=np.nan):.0e}", f"{np.median(times):.2f}", f"{max(times):.1f}"
        show(name, f"{len(gaps)} of {len(times)}", *figures)


def logit(options: argparse.Namespace) -> None:
    heading("Entry", "Largest difference", "Seconds", "The yardstick's")
    for rivalry in 1, 2, 4:
        model = Entry(rivalry)
        game = eq.FiniteGame(model.rewards, model.transitions, model.discount)
        solution, seconds = timed(partial(eq.solve, game, eq.Logit()), 5)
        chances, theirs = timed(model.solve, 5)
        difference = np.abs(np.array(solution.strategies)[..., 1] - chances).max()
        show(f"Rivalry {rivalry}", f"{difference:.0e}", f"{seconds:.3f}", f"{theirs:.3f}")
    heading("Sparse (4, 4)", "Scale", "Gap", "Seconds")
    for states, scale in (10_000, 1), (1000, 0.05), (40, 1e-4):
        asked = eq.FiniteGame(*random_game(states, (4, 4), options.seed)), eq.Logit(scale)
        solution, seconds = timed(partial(eq.solve, *asked, time_limit=options.time_limit))
        gap = "not certified" if solution is None else f"{solution.certificate.gap:.0e}"
        show(f"{states:,} states", scale, gap, f"{seconds:.2f}")


def extreme(options: argparse.Namespace) -> None:
    heading("Payoffs", "Equilibria", "Seconds", "Gambit's", "Its seconds")
    rng = np.random.default_rng(options.seed)
    for size, levels in (8, 3), (8, 1000), (10, 3):
        payoffs, peer = rng.integers(levels, size=(2, size, size)), ["not run"] * 2
        game = eq.FiniteGame.normal_form(payoffs)
        found, seconds = timed(partial(eq.solve_many, game, eq.Nash(), 10_000))
        if importlib.util.find_spec("pygambit"):
            import pygambit

            with tempfile.TemporaryDirectory() as folder:
                eq.save(game, path := f"{folder}/game.nfg")
                theirs = pygambit.read_nfg(path)
            listed, their_seconds = timed(partial(pygambit.nash.enummixed_solve, theirs))
            peer = [len(set(map(str, listed.equilibria))), f"{their_seconds:.2f}"]
        show(f"{size} by {size}, {levels:,} levels", len(found), f"{seconds:.2f}", *peer)


PARTS = {"constraints": constraints, "logit": logit, "extreme": extreme}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seed", type=int, default=1000, help="the first game's seed")
    parser.add_argument("--games", type=int, default=12, help="constrained games in a family")
    parser.add_argument("--time-limit", type=float, help="seconds a game; default: solve's own")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    warm = eq.FiniteGame(*random_game(300, (2, 2), 0, successors=10))
    for concept in eq.Logit(), eq.Nash(constraints=[eq.Safety(range(100)) <= 0.3]):
        eq.solve(warm, concept)
    for part in options.parts or PARTS:
        PARTS[part](options)


if __name__ == "__main__":
    main()
