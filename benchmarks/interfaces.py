"""Files, start-up and sweeps: `python -m benchmarks.interfaces [PART ...] [--peer PYTHON]`.

The parts are `read`, `files`, `start`, `first` and `sweep`. PYTHON is an interpreter that has
sGameSolver, whose reader `read` is then timed against.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd

import equipoise as eq
from benchmarks.tables import print_table
from tests.fixtures.families import random_game

DEPENDENCIES = "numpy, scipy.sparse.linalg, numba, highspy, typer, rich.table"
PEER_READ = """
import sys, time, sgamesolver
began = time.perf_counter()
sgamesolver.SGame.from_table(sys.argv[1])
print(time.perf_counter() - began)
"""


def seconds(work, repeats=1):
    """The least of so many timings."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def game_with(rows):
    return eq.FiniteGame(*random_game(rows // 16, (4, 4), seed=0))


def read(folder, peer):
    """A table with three successors a row, all its numbers different and of 17 digits."""
    path, before = folder / "game.csv", None
    for rows in 1_008, 10_000, 100_000, 1_000_000:
        eq.save(game_with(rows), path)
        ours = seconds(partial(eq.load, path), repeats=3 if rows < 1_000_000 else 1)
        theirs = None
        if peer and rows <= 10_000:
            ran = subprocess.run([peer, "-c", PEER_READ, path], capture_output=True, check=True)
            theirs = float(ran.stdout.split()[-1])
        raw = seconds(partial(pd.read_csv, path, low_memory=False))
        growth = before and ours / before
        yield f"{rows:,}", ours, growth or "", ours / raw, theirs / ours if theirs else "not run"
        before = ours


def files(folder, _peer):
    for suffix, small in ("eqp", 100_000), ("json", 10_000), ("csv", 10_000), ("xlsx", 2_000):
        path, times = folder / f"game.{suffix}", []
        for game in game_with(small), game_with(10 * small):
            times += [seconds(partial(eq.save, game, path), 2), seconds(partial(eq.load, path), 2)]
        yield (
            suffix,
            f"{10 * small:,}",
            times[2],
            times[2] / times[0],
            times[3],
            times[3] / times[1],
        )


def start(folder, _peer):
    def process(*arguments):
        run = partial(subprocess.run, [sys.executable, *arguments], capture_output=True, cwd=folder)
        assert run().returncode in (0, 2)  # this first run fills the caches
        return seconds(run, repeats=5)

    eq.save(eq.games.hunt(), folder / "hunt.csv")
    imports = process("-c", f"import {DEPENDENCIES}")
    yield f"`import {DEPENDENCIES}`", imports, 1.0
    for line in (
        "--help",
        "solve hnut",
        "solve hunt --avoid 012",
        "solve hunt --avoid 011,101,110,111",
        "solve hunt.csv --avoid 011,101,110,111 --out hunt.eqp",
        "certify hunt.csv hunt.eqp",
        "solve hunt.csv --concept nash",
    ):
        taken = process("-m", "equipoise", *line.split())
        yield f"`equipoise {line}`", taken, taken / imports


def first(folder, _peer):
    """The first run after installing, which compiles the kernels that it needs."""
    for line in (
        "hunt --avoid 011,101,110,111",
        "hunt --concept nash",
        "warehouse --avoid *hazard",
        "fish-war",
        "network-flow --concept potential",
        "network-flow --concept potential --closed-loop --bound",
    ):
        caches = "NUMBA_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR"
        empty = os.environ | {name: tempfile.mkdtemp(dir=folder) for name in caches}
        empty["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"  # as in the command's own cache
        command = [sys.executable, "-m", "equipoise", "solve", *line.split()]
        run = partial(subprocess.run, command, capture_output=True, check=True, env=empty)
        yield f"`equipoise solve {line}`", seconds(run), seconds(run, repeats=2)


def sweep(_folder, _peer):
    def game(number):
        return eq.FiniteGame(*random_game(60, (3, 3), seed=number))

    concept, alone = eq.Correlated(eq.Safety(range(10))), None
    each = seconds(lambda: [eq.solve(game(number), concept) for number in range(4)], 2) / 4
    grid = {"number": range(max(16, round(40 / each)))}
    for workers in 1, 2:
        taken = seconds(partial(eq.sweep, game, concept, grid, workers=workers))
        alone = alone or taken
        yield workers, len(grid["number"]), taken, alone / taken


PARTS = {
    read: (
        "rows",
        "seconds",
        "over the row above",
        "over pandas.read_csv",
        "sGameSolver over ours",
    ),
    files: ("format", "rows", "save, s", "over a tenth", "load, s", "over a tenth"),
    start: ("command", "seconds", "over the imports"),
    first: ("command", "first run, s", "later runs, s"),
    sweep: ("workers", "cases", "seconds", "speed-up"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--peer", metavar="PYTHON")
    asked = parser.parse_args()
    by_name = {part.__name__: part for part in PARTS}
    if unknown := set(asked.parts) - set(by_name):
        parser.error(f"unknown part {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in asked.parts or by_name:
            print_table(PARTS[by_name[name]], by_name[name](Path(scratch), asked.peer))
