"""The finite learner's bound beside the true gap, and the time that a long log takes.

python -m benchmarks.learning_finite [PART ...] [--seeds N]
"""

import argparse
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd

import equipoise as eq
from benchmarks.tables import print_table
from tests.fixtures import families
from tests.fixtures.finite_environments import random_log, toy_text_game


def random(seeds):
    gaps, bounds = np.zeros((2, seeds))
    for seed in range(seeds):
        game = eq.FiniteGame(*families.random_game(10, (3, 3), seed))
        result = eq.learn(eq.as_pettingzoo(game), steps=250_000, discount=0.95, seed=seed)
        gaps[seed] = eq.certify(game, result.policy, eq.Correlated()).gap
        bounds[seed] = result.certificate.gap
    figures = np.median(gaps), max(gaps), np.median(bounds), max(bounds)
    ratio = np.median(bounds / gaps.clip(1e-12))
    print_table(
        ["games", "median true gap", "worst", "median bound", "worst", "median ratio", "held"],
        [(seeds, *(f"{own:.2g}" for own in figures), f"{ratio:.0f}", (gaps <= bounds).sum())],
    )


def toy_text(_):
    def rows():
        for name, steps in (
            ("CliffWalking-v1", 20_000),
            ("CliffWalking-v1", 50_000),
            ("FrozenLake-v1", 50_000),
            ("Taxi-v4", 200_000),
        ):
            for discount in 0.9, 0.99:
                result = eq.learn(env := gymnasium.make(name), steps=steps, discount=discount)
                truth = eq.certify(toy_text_game(env, discount), result.policy, eq.Correlated())
                gaps = (truth.gains / truth.scales)[result.model.initial > 0]
                figures = gaps.max(), result.certificate.gap
                yield name, f"{steps:,}", discount, *(f"{own:.2g}" for own in figures)

    print_table(["environment", "steps", "discount", "true gap from the start", "bound"], rows())


def log(_):
    game = eq.FiniteGame(*families.random_game(30, (3, 3), 0), reward_noise=np.ones((30, 2, 3, 3)))
    frame = random_log(game, 1_000_000, 0)
    eq.learn(frame[:5000], discount=0.95)  # which compiles the kernels

    def seconds(work, *arguments, **options):
        start = time.perf_counter()
        work(*arguments, **options)
        return f"{time.perf_counter() - start:.1f}"

    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "log.csv"), index=False)
        times = [seconds(eq.learn, own, discount=0.95) for own in (path, frame)]
        print_table(
            ["rows", "seconds from a file", "from a frame", "pandas.read_csv alone"],
            [(f"{len(frame):,}", *times, seconds(pd.read_csv, path))],
        )


def main():
    parts = {part.__name__: part for part in (random, toy_text, log)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=30, help="how many random games")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown part {min(unknown)!r}")
    for name in options.parts or parts:
        parts[name](options.seeds)


if __name__ == "__main__":
    main()
