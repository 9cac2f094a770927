"""The learners against their targets, and beside Stable-Baselines3.

    python -m benchmarks.learning [PART ...] [--peer PYTHON] [--seeds N]

`peers` is the timed part. It needs `--peer`, an interpreter with Stable-Baselines3, which
`pendulum` uses too if it is given.
"""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import asdict

import gymnasium
import numpy as np

import equipoise as eq
from benchmarks.tables import print_table
from tests.fixtures import families, oracle
from tests.fixtures.density_tasks import DENSITY_TASKS
from tests.fixtures.learning_environments import Network, NetworkEnv, pendulum_return

NETWORKS = [
    Network(),
    Network(top_gain=2.5),
    Network(battery=3.0, top_gain=1.6, capacity=0.6, weight=0.8),
    Network(users=3, discount=0.95),
]


def optimum(network):
    """The value of the solver's policy for the known game."""
    fields = asdict(network)
    capacities = {"relay_capacity": fields.pop("capacity"), "destination_capacity": 100}
    game = eq.games.network_flow(**fields, **capacities)
    return network.value(eq.solve(game, eq.PotentialOptimum()).policy)


def learn_network(network, steps, seed):
    env = NetworkEnv(network)
    options = {"discount": network.discount, "constraints": network.constraints, "seed": seed}
    return eq.learn(env, steps=steps, **options).policy, env.violations


def network(options):
    def rows():
        for own in NETWORKS:
            best = optimum(own)
            runs = [learn_network(own, 1000, seed) for seed in range(options.seeds or 10)]
            shares = np.array([own.value(policy) for policy, _ in runs]) / best
            changed = {k: v for k, v in asdict(own).items() if v != getattr(Network, k)}
            figures = own.value(own.send_the_most) / best, np.median(shares), shares.min()
            yield (
                ", ".join(f"{name} {value}" for name, value in changed.items()) or "the paper's",
                f"{best:.3f}",
                *(f"{figure:.2%}" for figure in figures),
                sum(violations for _, violations in runs),
            )

    print_table(["network", "optimum", "untrained rule", "median", "worst", "violations"], rows())


def peer(options, algorithm, task, *marks):
    if not options.peer:
        sys.exit("this part needs --peer PYTHON, an interpreter with stable-baselines3")
    command = [options.peer, "-m", "benchmarks.learning_peer", algorithm, task, "0"]
    done = subprocess.run([*command, *map(str, marks)], check=True, stdout=subprocess.PIPE)
    return [json.loads(line) for line in done.stdout.splitlines()]


def peers(options):
    """Run this part first: our first call then counts importing JAX and compiling."""
    runs = {"SAC": peer(options, "SAC", "network", 5000)[0]}
    runs["PPO"] = peer(options, "PPO", "network", 50_000)[0]
    for name in "Equipoise, first call", "Equipoise, second call":
        start = time.perf_counter()
        policy, violations = learn_network(Network(), 500, len(runs) - 2)
        runs[name] = {"steps": 500, "seconds": time.perf_counter() - start}
        runs[name] |= {"value": Network().value(policy), "violations": violations}
    print_table(
        ["network flow", "steps", "value", "violations", "seconds", "times as fast as SAC"],
        (
            (
                name,
                f"{run['steps']:,}",
                f"{run['value']:.3f}",
                f"{run['violations']:,}",
                f"{run['seconds']:.1f}",
                f"{runs['SAC']['seconds'] / run['seconds']:.1f}",
            )
            for name, run in runs.items()
        ),
    )


def pendulum(options):
    def rows():
        for run in peer(options, "SAC", "pendulum", 2000, 5000, 10_000) if options.peer else ():
            yield "SAC", f"{run['steps']:,}", 1, f"{run['value']:.1f}", ""
        for steps in 1000, 2000:
            env, seeds = gymnasium.make("Pendulum-v1"), range(options.seeds or 10)
            results = (eq.learn(env, steps=steps, discount=0.99, seed=seed) for seed in seeds)
            returns = [pendulum_return(result.policy) for result in results]
            figures = np.median(returns), min(returns)
            yield "Equipoise", f"{steps:,}", len(seeds), *(f"{own:.1f}" for own in figures)

    print_table(["Pendulum", "steps", "seeds", "median return", "worst"], rows())


def random(options):
    gaps, bounds = [], []
    for seed in range(options.seeds or 100):
        raw = families.random_game(10, (3, 3), seed)
        env = eq.as_pettingzoo(eq.FiniteGame(*raw))
        result = eq.learn(env, steps=250_000, discount=raw.discount, seed=seed)
        gaps.append(oracle.gap(raw, result.policy))
        bounds.append(result.certificate.gap)
    figures = np.median(gaps), max(gaps), np.median(bounds), max(bounds)
    print_table(
        ["games", "median true gap", "worst", "median bound", "worst", "bound holds"],
        [(len(gaps), *(f"{own:.2g}" for own in figures), np.less_equal(gaps, bounds).sum())],
    )


def density(options):
    from equipoise.core.verbs import assess

    gaps, misses = [], []
    for name, objective, best in DENSITY_TASKS:
        game, concept = getattr(eq.games, name)(), eq.Correlated(objective)
        for seed in range(options.seeds or 10):
            env = eq.as_pettingzoo(game)
            result = eq.learn(env, steps=25_000, discount=0.99, concept=concept, seed=seed)
            truth = assess(game, result.policy, concept, method="")
            gaps.append(truth.certificate.gap)
            misses.append(truth.objective - best)
    print_table(
        ["runs", "worst true gap", "worst objective above the best"],
        [(len(gaps), f"{max(gaps):.2g}", f"{max(misses):.2g}")],
    )


def main():
    parts = {part.__name__: part for part in (peers, network, pendulum, random, density)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--peer", help="an interpreter with stable-baselines3")
    parser.add_argument("--seeds", type=int, help="fewer seeds, for a quick look")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown part {min(unknown)!r}")
    for name in options.parts or [name for name in parts if options.peer or name != "peers"]:
        parts[name](options)


if __name__ == "__main__":
    main()
