"""The continuous learner on twelve families and two public environments, beside SAC.

    python -m benchmarks.learning_suite FILE [TASK ...] [--seeds N] [--peer PYTHON]

TASK is `tuning`, `held-out`, a family, `mountain-car` or `spread`, which needs `mpe2`. Each run is
a line of FILE, and one that is there already is not repeated. With `--peer`, an interpreter that
has Stable-Baselines3, the runs are SAC's. Without a task, it only prints the table of FILE.
"""

import argparse
import json
import subprocess
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np

import equipoise as eq
from benchmarks.tables import print_table
from tests.fixtures import learning_environments as fixtures
from tests.fixtures.learning_families import FAMILIES, HELD_OUT, TUNING, FamilyEnv

GROUPS = {"tuning": TUNING, "held-out": HELD_OUT}


def reference(task):
    if task == "spread":
        rng = np.random.default_rng(0)
        return {"random": fixtures.spread_return(lambda _: rng.random(15))}
    if (family := FAMILIES.get(task)) is None:
        return {}
    rules = {"constant": family.best_constant(), "optimum": family.optimum()}
    return {name: family.value(rule) for name, rule in rules.items()}


def ours(task, seed):
    if task == "spread":
        env, judge = fixtures.simple_spread(), fixtures.spread_return
        options = {"steps": 10_000, "discount": 0.95}
    elif task == "mountain-car":
        env, judge = gymnasium.make("MountainCarContinuous-v0"), fixtures.reaches_the_goal
        options = {"steps": 10_000, "discount": 0.99}
    else:
        family = FAMILIES[task]
        env, judge = FamilyEnv(family), family.value
        options = {"steps": 2000, "discount": family.discount, "constraints": family.constraints}
    start = time.process_time()
    result = eq.learn(env, seed=seed, **options)
    row = {"steps": result.steps, "processor": time.process_time() - start, "doubt": result.doubt}
    return [row | {"value": judge(result.policy), "violations": getattr(env, "violations", 0)}]


def peers(python, task, seed):
    marks = ["10000"] if task == "spread" else ["2000", "20000"]
    command = [python, "-m", "benchmarks.learning_peer", "SAC", task, str(seed), *marks]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE)
    return [json.loads(line) for line in done.stdout.splitlines()]


def table(rows):
    """A family's figures are shares of the way from the best constant action to the optimum."""
    ends = {row["task"]: row for row in rows if row["learner"] == "reference"}
    groups = defaultdict(list)
    for row in (row for row in rows if row["learner"] != "reference"):
        own, names = ends[row["task"]], [row["task"]]
        if "optimum" in own:
            row = row | {
                "value": (row["value"] - own["constant"]) / (own["optimum"] - own["constant"])
            }
            names += [f"all {name}" for name, group in GROUPS.items() if row["task"] in group]
        for name in names:
            groups[name, row["learner"], row["steps"]].append(row)
    for task, own in ends.items():
        if "random" in own:
            yield task, "random play", "", "", f"{own['random']:.2f}", "", "", "", ""
    for (task, learner, steps), runs in sorted(groups.items()):
        values, form = [run["value"] for run in runs], ".2f" if task == "spread" else ".1%"
        yield (
            *(task, learner, f"{steps:,}", len(runs)),
            *(format(figure(values), form) for figure in (np.median, min)),
            sum(run["violations"] for run in runs),
            sum(bool(run.get("doubt")) for run in runs),
            f"{np.median([run['processor'] for run in runs]):.1f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("tasks", nargs="*", metavar="TASK")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--peer", help="an interpreter with stable-baselines3")
    options = parser.parse_args()
    tasks = [own for task in options.tasks for own in GROUPS.get(task, [task])]
    if unknown := set(tasks) - {*FAMILIES, "spread", "mountain-car"}:
        parser.error(f"unknown task {min(unknown)!r}")
    options.file.touch()
    rows = [json.loads(line) for line in options.file.read_text().splitlines()]

    def once(run, **key):
        if not any(key.items() <= row.items() for row in rows):
            for row in run():
                rows.append(row | key)
                with options.file.open("a") as file:
                    print(json.dumps(rows[-1]), file=file)

    for seed, task in ((seed, task) for seed in range(options.seeds) for task in tasks):
        once(lambda task=task: [reference(task)], learner="reference", task=task)
        if options.peer:
            once(partial(peers, options.peer, task, seed), learner="SAC", task=task, seed=seed)
        else:
            once(partial(ours, task, seed), learner="Equipoise", task=task, seed=seed)
    heads = "task", "learner", "steps", "runs", "median", "worst", "violations", "doubted"
    print_table([*heads, "processor seconds"], table(rows))


if __name__ == "__main__":
    main()
