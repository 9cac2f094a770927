"""Train a Stable-Baselines3 agent at its defaults, in the peer's own interpreter.

    python -m benchmarks.learning_peer SAC|PPO TASK SEED STEPS [STEPS ...]

TASK is `network`, `pendulum`, `spread` or a family's name. Prints one JSON line for each number of
steps. The seconds leave out imports and evaluation.
"""

import json
import sys
import time

import gymnasium
import stable_baselines3

from tests.fixtures import learning_environments as fixtures
from tests.fixtures.learning_families import FAMILIES, FamilyEnv


class Penalised(gymnasium.Wrapper):
    """The peers cannot take constraints, so they get the paper's penalty (23)."""

    def step(self, action):
        seen, reward, ended, truncated, info = self.env.step(action)
        return seen, reward - info["constraints"].clip(0).sum(), ended, truncated, info


def problem(task):
    """The environment, its discount, and the value of a policy."""
    if task == "network":
        network = fixtures.Network()
        return Penalised(fixtures.NetworkEnv(network)), network.discount, network.value
    if task == "pendulum":
        return gymnasium.make("Pendulum-v1"), 0.99, fixtures.pendulum_return
    if task == "spread":
        return fixtures.Team(), 0.95, fixtures.spread_return
    family = FAMILIES[task]
    return FamilyEnv(family), family.discount, family.value


def main(algorithm, task, seed, *marks):
    env, discount, judge = problem(task)
    start, used = time.perf_counter(), time.process_time()
    agent = getattr(stable_baselines3, algorithm)("MlpPolicy", env, gamma=discount, seed=int(seed))
    seconds = processor = 0.0
    for mark in map(int, marks):
        agent.learn(mark - agent.num_timesteps, reset_num_timesteps=False)
        seconds += time.perf_counter() - start
        processor += time.process_time() - used
        row = {
            "learner": algorithm,
            "task": task,
            "seed": int(seed),
            "steps": agent.num_timesteps,
            "seconds": seconds,
            "processor": processor,
            "value": judge(lambda x: agent.predict(x, deterministic=True)[0]),
            "violations": getattr(env.unwrapped, "violations", 0),
        }
        print(json.dumps(row), flush=True)
        start, used = time.perf_counter(), time.process_time()


if __name__ == "__main__":
    main(*sys.argv[1:])
