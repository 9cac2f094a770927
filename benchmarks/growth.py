"""Every job that users call, at a usual size and at ten times that.

    python -m benchmarks.growth [WORD ...]

Words pick the jobs whose names hold them. Each size runs in a process of its own, twice. The first
call loads code and, in a continuous game, compiles it; the second is warm.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import loky
import numpy as np

import equipoise as eq
from benchmarks.tables import heading, show
from tests.fixtures.families import random_game

JOBS = {}
LONG = 20  # seconds; beside so long a call compiling is nothing, and it is not repeated


def job(name, unit, usual):
    """Register a function from a size to the call that is timed."""
    return lambda prepare: JOBS.setdefault(name, (unit, usual, prepare))[2]


def finite(states, actions=(3, 3), **options):
    return eq.FiniteGame(*random_game(states, actions, seed=7, **options))


def safe(game):
    return eq.Correlated(eq.Safety(range(len(game.states) // 5)))


def solved(states):
    return eq.solve(finite(states, (4, 4), zero_sum=True), eq.Nash())


def uniform(game):
    return game.by_state(game.uniform_policy())


def storage(households):
    return eq.games.energy_storage(households=households)


def scratch(name):
    return Path(tempfile.mkdtemp()) / name


@job("build from arrays", "states", 10_000)
def _(size):
    return partial(eq.FiniteGame, *random_game(size, (3, 3), seed=7))


@job("build from lists of unequal shapes", "states", 2000)
def _(size):
    rng = np.random.default_rng(7)
    rewards = [rng.random((2, *rng.integers(1, 5, 2))) for _ in range(size)]
    rows = sum(block[0].size for block in rewards)
    moves = random_game(size, (16,), seed=7).transitions[:rows]
    return partial(eq.FiniteGame, rewards, moves, 0.9)


@job("build from a rule", "states", 2000)
def _(size):
    def step(stock, orders):
        return orders, [((stock + sum(orders)) % size, 0.5), ((stock - 1) % size, 0.5)]

    return partial(eq.games.from_rule, step, 0, [range(3)] * 2, 0.9)


@job("correlated", "states", 500)
def _(size):
    return partial(eq.solve, finite(size), eq.Correlated())


@job("correlated, safest", "states", 80)
def _(size):
    return partial(eq.solve, game := finite(size), safe(game))


@job("correlated, one shot, best welfare", "joint actions", 400)
def _(size):
    payoffs = np.random.default_rng(7).random((2, *[round(size**0.5)] * 2))
    return partial(eq.solve, eq.FiniteGame.normal_form(payoffs), eq.Correlated(eq.Welfare()))


@job("coarse", "states", 500)
def _(size):
    return partial(eq.solve, finite(size), eq.CoarseCorrelated())


@job("Nash, ten successors", "states", 200)
def _(size):
    return partial(eq.solve, finite(size, successors=10), eq.Nash())


@job("Nash, zero-sum", "states", 2000)
def _(size):
    return partial(eq.solve, finite(size, (4, 4), zero_sum=True), eq.Nash())


@job("Nash, one player", "states", 5000)
def _(size):
    return partial(eq.solve, finite(size, (5,)), eq.Nash())


@job("certify", "states", 5000)
def _(size):
    return partial(eq.certify, game := finite(size), uniform(game), eq.Correlated())


@job("strategies of a Nash solution", "states", 2000)
def _(size):
    return partial(eq.FiniteSolution.strategies.func, solved(size))


@job("simulate 100 steps", "runs", 10_000)
def _(size):
    return partial(eq.simulate, game := finite(200), uniform(game), steps=100, runs=size)


@job("learn 20 states", "steps", 50_000)
def _(size):
    return partial(eq.learn, eq.as_pettingzoo(finite(20)), steps=size, discount=0.95)


@job("learn from 100,000 steps", "states", 50)
def _(size):
    return partial(eq.learn, eq.as_pettingzoo(finite(size)), steps=100_000, discount=0.95)


@job("plot", "states", 2000)
def _(size):
    solution = solved(size)
    return lambda: solution.plot().savefig(scratch("plot.png"))


@job("animate", "steps", 24)
def _(size):
    return partial(eq.animate, solved(200), scratch("play.gif"), steps=size)


@job("write a report", "states", 2000)
def _(size):
    return partial(eq.write_report, solved(size), scratch("report.html"))


for suffix in "eqp", "json", "csv":

    @job(f"save a solution as .{suffix}", "states", 2000)
    def _(size, suffix=suffix):
        return partial(eq.save, solved(size), scratch(f"solution.{suffix}"))


@job("load a solution", "states", 2000)
def _(size):
    eq.save(solved(size), path := scratch("solution.eqp"))
    return partial(eq.load, path)


@job("continuous: build", "players", 3)
def _(size):
    return partial(storage, size)


@job("continuous: build and test for a potential", "players", 3)
def _(size):
    return lambda: eq.potential(storage(size))


@job("continuous: potential optimum", "players", 2)
def _(size):
    return partial(eq.solve, storage(size), eq.PotentialOptimum())


@job("continuous: Nash", "players", 2)
def _(size):
    return partial(eq.solve, storage(size), eq.Nash())


def restock(charge):
    return 1.5 - 0.25 * charge


@job("continuous: certify", "players", 2)
def _(size):
    return partial(eq.certify, storage(size), restock, eq.Nash())


@job("continuous: simulate 100 steps", "runs", 1000)
def _(size):
    solution = eq.solve(game := storage(2), eq.PotentialOptimum())
    return partial(eq.simulate, game, solution.policy, steps=100, runs=size)


@job("continuous: simulate one run", "steps", 1000)
def _(size):
    solution = eq.solve(game := storage(2), eq.PotentialOptimum())
    return partial(eq.simulate, game, solution.policy, steps=size, runs=1)


@job("continuous: policy, a state at a time", "calls", 1000)
def _(size):
    solution = eq.solve(game := storage(2), eq.PotentialOptimum())
    return lambda: [solution.policy(game.initial) for _ in range(size)]


@job("continuous: learn", "steps", 1000)
def _(size):
    env = eq.as_gymnasium(game := storage(2))
    return partial(eq.learn, env, steps=size, discount=0.9, constraints=game.feasible.margins)


@job("continuous: learn from 1,000 steps", "players", 2)
def _(size):
    env = eq.as_gymnasium(game := storage(size))
    return partial(eq.learn, env, steps=1000, discount=0.9, constraints=game.feasible.margins)


@job("continuous: save", "players", 2)
def _(size):
    return partial(eq.save, eq.solve(storage(size), eq.PotentialOptimum()), scratch("policy.eqp"))


def timed(name, size):
    call, times = JOBS[name][2](size), []
    for _ in range(2):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
        if times[0] > LONG:
            return times * 2
    return times


def in_new_process(name, size):
    with loky.ProcessPoolExecutor(1) as process:
        try:
            return process.submit(timed, name, size).result()
        except eq.NotCertified:
            return np.nan, np.nan


def main(words):
    heading("Job", "Usual size", "First call", "Warm", "Tenfold: first", "Warm", "Warm over warm")
    for name, (unit, usual, _) in JOBS.items():
        if not words or any(word in name for word in words):
            times = [*in_new_process(name, usual), *in_new_process(name, 10 * usual)]
            seconds = (f"{own:.2g}" if own < 10 else f"{own:.0f}" for own in times)
            show(name, f"{usual:,} {unit}", *seconds, f"{times[3] / times[1]:.1f}")


if __name__ == "__main__":
    from benchmarks.growth import main as importable_main  # which the new processes can find

    importable_main(sys.argv[1:])
