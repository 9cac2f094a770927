"""Train a Stable-Baselines3 agent at its defaults, in the peer's own interpreter.

    python -m benchmarks.learning_peer SAC|PPO network|pendulum SEED STEPS [STEPS ...]

Prints one JSON line for each number of steps. The seconds leave out imports and evaluation.
"""

import json
import sys
import time

import gymnasium
import stable_baselines3

from tests.fixtures.learning_environments import Network, NetworkEnv, pendulum_return


class Penalised(gymnasium.Wrapper):
    """The peers cannot take constraints, so they get the paper's penalty (23)."""

    def step(self, action):
        seen, reward, ended, truncated, info = self.env.step(action)
        return seen, reward - info["constraints"].clip(0).sum(), ended, truncated, info


def main(algorithm, task, seed, *marks):
    network = Network()
    if task == "network":
        env, discount, judge = Penalised(NetworkEnv(network)), network.discount, network.value
    else:
        env, discount, judge = gymnasium.make("Pendulum-v1"), 0.99, pendulum_return
    start = time.perf_counter()
    agent = getattr(stable_baselines3, algorithm)("MlpPolicy", env, gamma=discount, seed=int(seed))
    seconds = 0.0
    for mark in map(int, marks):
        agent.learn(mark - agent.num_timesteps, reset_num_timesteps=False)
        seconds += time.perf_counter() - start
        row = {
            "steps": agent.num_timesteps,
            "seconds": seconds,
            "value": judge(lambda x: agent.predict(x, deterministic=True)[0]),
            "violations": getattr(env.unwrapped, "violations", 0),
        }
        print(json.dumps(row), flush=True)
        start = time.perf_counter()


if __name__ == "__main__":
    main(*sys.argv[1:])
