"""Every job that users call, at a usual size and at ten times that.

    python -m benchmarks.growth [NAME ...]

A name picks that job, or else all whose names hold it. Each job has a process of its own, and runs
twice at each size. The first call loads code and, in a continuous game, compiles it; the second is
warm. A long call at the larger size is not repeated, and the last column then rests on the first.
"""

import sys
import tempfile
import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import loky
import numpy as np

import equipoise as eq
from benchmarks.tables import heading, show
from tests.fixtures.families import random_game

JOBS = {}
LONG = 6  # seconds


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


@cache
def optimum():
    return eq.solve(storage(2), eq.PotentialOptimum())


def rare(game):
    """A limit on the time spent in a fifth of the states, which unguided play breaks."""
    return eq.Safety(range(len(game.states) // 5)) <= 0.17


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


@job("Nash, horizon, 200 states", "steps", 20)
def _(size):
    game = eq.FiniteGame(*random_game(200, (3, 3), seed=7), horizon=size)
    return partial(eq.solve, game, eq.Nash())


@job("Nash, best welfare", "states", 10)
def _(size):
    return partial(eq.solve, finite(size), eq.Nash(eq.Welfare()))


@job("Nash, constrained", "states", 10)
def _(size):
    return partial(eq.solve, game := finite(size), eq.Nash(constraints=[rare(game)]))


@job("correlated, within a limit", "states", 50)
def _(size):
    return partial(eq.solve, game := finite(size), eq.Correlated(subject_to=[rare(game)]))


@job("logit", "states", 500)
def _(size):
    return partial(eq.solve, finite(size), eq.Logit(0.2))


@job("all equilibria of a one-shot game", "joint actions", 16)
def _(size):
    payoffs = np.random.default_rng(7).random((2, *[round(size**0.5)] * 2))
    return partial(eq.solve_many, eq.FiniteGame.normal_form(payoffs), eq.Nash(), 1000)


@job("sweep that follows a branch", "cases", 10)
def _(size):
    def patient(discount):
        return finite(50, discount=discount)

    grid = {"discount": np.linspace(0.8, 0.95, size)}
    return partial(eq.sweep, patient, eq.Nash(), grid, follow="discount", workers=1)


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


@job("learn 50 states from a log", "rows", 20_000)
def _(size):
    import pandas as pd

    rng, game = np.random.default_rng(7), random_game(50, (3, 3), seed=7)
    state, first, second = rng.integers([[50], [3], [3]], size=(3, size))
    chances = game.transitions.toarray()[9 * state + 3 * first + second].cumsum(axis=1)
    earned = game.rewards[state, :, first, second] + rng.normal(0, 0.1, (size, 2))
    log = {"state": state, "a_1": first, "a_2": second, "u_1": earned[:, 0], "u_2": earned[:, 1]}
    log["to_state"] = (chances[:, :-1] < rng.random((size, 1))).sum(axis=1)
    return partial(eq.learn, pd.DataFrame(log), discount=0.95)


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


@job("continuous: build with a curved constraint", "players", 10)
def _(size):
    return lambda: eq.ContinuousGame(
        rewards=lambda x, u, noise: -(x**2) - u * u.mean(),
        dynamics=lambda x, u, noise: 0.9 * x + u + noise,
        constraints=lambda x, u: (u**2).mean() - 0.25,
        actions=[eq.Box(-1, 1)] * size,
        states=eq.Box(-2, 2),
        noise=eq.Uniform(-0.1, np.full(size, 0.1)),
        initial=np.zeros(size),
        discount=0.9,
    )


@job("continuous: build and test for a potential", "players", 3)
def _(size):
    return lambda: eq.potential(storage(size))


@job("continuous: potential optimum", "players", 2)
def _(size):
    return partial(eq.solve, storage(size), eq.PotentialOptimum())


@job("continuous: Nash", "players", 2)
def _(size):
    return partial(eq.solve, storage(size), eq.Nash())


@job("continuous: Nash, horizon", "steps", 6)
def _(size):
    game = eq.ContinuousGame(  # two sellers draw on one stock, which grows back at random
        rewards=lambda x, u, growth: u * (1 - u.sum()) - 0.2 * u**2 / (0.5 + x),
        dynamics=lambda x, u, growth: 0.8 * (x - u.sum()) + growth,
        constraints=lambda x, u: u.sum() - x,
        actions=[eq.Box(0, 1)] * 2,
        states=eq.Box(0.6, 6),
        noise=eq.Uniform(0.8, 1.2),
        initial=[2],
        discount=0.95,
        horizon=size,
    )
    return partial(eq.solve, game, eq.Nash())


@job("continuous: Nash, whole states", "states", 500)
def _(size):
    ladder = eq.games.quality_ladder(firms=3, levels=round(size ** (1 / 3)))
    return partial(eq.solve, ladder, eq.Nash())


@job("continuous: open-loop plan", "players", 30)
def _(size):
    return partial(eq.solve, eq.games.fleet_charging(homes=size), eq.OpenLoopNash())


@job("continuous: replan 24 steps", "players", 5)
def _(size):
    return partial(eq.replan, game := eq.games.fleet_charging(homes=size), game, steps=24)


def restock(charge):
    return 1.5 - 0.25 * charge


@job("continuous: certify", "players", 2)
def _(size):
    return partial(eq.certify, storage(size), restock, eq.Nash())


@job("continuous: simulate 100 steps", "runs", 1000)
def _(size):
    return partial(eq.simulate, storage(2), optimum().policy, steps=100, runs=size)


@job("continuous: simulate one run", "steps", 1000)
def _(size):
    return partial(eq.simulate, storage(2), optimum().policy, steps=size, runs=1)


@job("continuous: policy, a state at a time", "calls", 1000)
def _(size):
    solution = optimum()
    return lambda: [solution.policy(solution.game.initial) for _ in range(size)]


@job("continuous: learn", "steps", 1000)
def _(size):
    env = eq.as_gymnasium(game := storage(2))
    return partial(eq.learn, env, steps=size, discount=0.9, constraints=game.feasible.margins)


def timed(name, size):
    """The first call and the warm one, in seconds; None for one that was left out or failed."""
    call, times = JOBS[name][2](size), [None, None]
    with suppress(eq.NotCertified):
        for turn in range(2):
            began = time.perf_counter()
            call()
            times[turn] = time.perf_counter() - began
            if times[turn] > LONG and size > JOBS[name][1]:
                break
    return times


def both_sizes(name):
    return [timed(name, factor * JOBS[name][1]) for factor in (1, 10)]


def chosen(words):
    names = {}
    for word in words or [""]:
        if not (found := [word] if word in JOBS else [name for name in JOBS if word in name]):
            sys.exit("\n  ".join([f"no job is named {word!r}; these are:", *JOBS]))
        names |= dict.fromkeys(found)
    return list(names)


def cells(first, warm):
    if first is None:
        return "not certified", ""
    return [
        "" if own is None else f"{own:.2g}" if own < 10 else f"{own:.0f}" for own in (first, warm)
    ]


def main(words):
    names = chosen(words)
    heading("Job", "Usual size", "First call", "Warm", "Tenfold: first", "Warm", "Warm over warm")
    for name in names:
        with loky.ProcessPoolExecutor(1) as process:
            usual, tenfold = process.submit(both_sizes, name).result()
        small, large = (warm or first for first, warm in (usual, tenfold))
        ratio = f"{large / small:.1f}" if small and large else ""
        show(name, f"{JOBS[name][1]:,} {JOBS[name][0]}", *cells(*usual), *cells(*tenfold), ratio)


if __name__ == "__main__":
    from benchmarks.growth import main as importable_main  # which the new processes can find

    importable_main(sys.argv[1:])
